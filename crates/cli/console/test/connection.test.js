import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, eventually, launch, press, row, sees, tab } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

test("the page rejoins the next console, and tells a stranger on its port nothing of use", async (t) => {
  const fixture = Fixture.of(t);
  const [session, first] = await Promise.all([fixture.session("on"), fixture.console()]);
  const page = await fixture.page(browser, first.url);
  await sees(page, "No commands here");
  await first.end();
  await sees(page, "The console has stopped");

  const pretend = (_, response) => response.end(JSON.stringify({ nonce: "n", proof: "p" }));
  const stranger = await fixture.server(pretend, new URL(first.url).port);
  await eventually(() => stranger.heard.length > 1);
  assert.deepEqual(
    stranger.heard.filter((target) => !target.startsWith("/hello?")),
    [],
  );
  assert.deepEqual(await page.context().cookies(), []);
  await stranger.close();

  const second = await fixture.console();
  const reply = session.sh("true");
  await press(page, "Allow once");
  assert.equal((await reply).exit_code, 0);
  assert.ok(second.url !== first.url && page.url().startsWith(second.url));
  assert.equal((await fetch(first.url)).status, 403);
});

test("a plain console takes the port that the last was given, and Back works after it", async (t) => {
  const fixture = Fixture.of(t);
  const [session, free] = await Promise.all([fixture.session("allow"), fixture.server()]);
  await free.close();
  const first = await fixture.console("--port", `${free.port}`);
  const page = await fixture.page(browser, first.url);
  await tab(page, "Denials");
  await sees(page, "Nothing was refused");
  await first.end();
  await sees(page, `stockade ui --port ${free.port}`);
  await fixture.console();
  await page.locator("#offline").waitFor({ state: "hidden" });
  await page.goBack();
  await session.sh("echo later");
  await sees(row(page, "echo later"), "exit 0");
  await page.reload();
  await sees(row(page, "echo later"), "exit 0");
});

test("a suspended console has a banner, and takes no answer meanwhile", async (t) => {
  const fixture = Fixture.of(t);
  const [session, { url, child }] = await Promise.all([fixture.session("on"), fixture.console()]);
  const [reply, page] = [session.sh("true"), await fixture.page(browser, url)];
  await page.locator(".request .primary:enabled").waitFor();
  child.kill("SIGSTOP");
  await sees(page, "The console is not answering");
  assert.equal(await page.locator(".request button:enabled").count(), 0);
  child.kill("SIGCONT");
  await press(page, "Allow once");
  assert.equal((await reply).exit_code, 0);
  assert.ok(await page.locator("#offline").isHidden());
});
