import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, eventually, launch, press, sees } from "./fixture.js";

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
