import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, launch, press, row, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

test("a command is watched as it runs, and stopped", async (t) => {
  const fixture = Fixture.of(t);
  const session = await fixture.session("allow");
  await session.sh("echo before the $((1 + 1))");
  const page = await fixture.page(browser);
  await sees(page, "before the 2");

  const reply = session.sh(
    String.raw`printf '10%%\r\033[31mre\144\033[0m plain\n'; while :; do sleep 0.1; done`,
  );
  const running = row(page, "printf");
  const output = running.getByRole("log");
  await sees(output, "red plain");
  assert.equal((await output.innerText()).trim(), "red plain");
  const colour = (it) => it.evaluate((node) => getComputedStyle(node).color);
  assert.notEqual(await colour(output.locator("span")), await colour(output));
  await running.getByRole("img", { name: /^CPU/ }).waitFor();
  await running.getByRole("img", { name: /^Memory/ }).waitFor();
  await press(running, "Stop");
  assert.equal((await reply).status, "cancelled");
  await sees(running, "stopped");

  const metadata = "printf 'Name: left-pad\\nVersion: 1.0\\n' > a.dist-info/METADATA";
  await session.sh(`: pip install; mkdir a.dist-info; ${metadata}`);
  await sees(row(page, "pip install"), "left-pad 1.0 (pip)");

  void session.sh("sleep 600");
  await sees(row(page, "sleep 600"), "running");
  await session.child.end();
  await sees(row(page, "sleep 600"), "interrupted");
  await sees(page.locator("#header"), "Closed session");
});

test("a flood of output leaves the page small and in use", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("allow"), fixture.page(browser)]);
  const reply = session.sh("yes | head -c 256M; echo the en$'d'; sleep 600");
  await sees(page.getByRole("log"), "the end");
  await sees(page, "This is the end of 256 MiB of output");
  assert.ok((await page.locator(".output *").count()) <= 2000);
  await press(page, "Stop");
  assert.equal((await reply).status, "cancelled");
});

test("denials are grouped, and their grants are copied or given", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write(".env", "KEY=value\n");
  const [session, server] = await Promise.all([fixture.session("allow"), fixture.server()]);
  await session.sh("cat .env");
  await session.call("fs.read", { path: ".env" });
  const fetching = `curl -sS http://api.test:${server.port}/`;
  const other = await fixture.session("allow", "--add-host", "api.test=127.0.0.1");
  await other.sh(fetching);

  const { url } = await fixture.console();
  const page = await fixture.page(browser, `${url}#session=${session.id}`);
  await sees(row(page, "read "), "refused");
  await page.keyboard.press("3");
  await sees(page, "In 2 calls");
  await press(page, "Copy");
  await sees(page, "Copied");
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    `stockade allow read ${fixture.path(".env")}`,
  );
  await press(page, "Grant to session");
  await sees(page.locator(".denial"), "granted");
  assert.equal((await session.sh("cat .env")).stdout.text, "KEY=value\n");
  assert.equal((await other.call("fs.read", { path: ".env" })).error, "denied");

  await page.keyboard.press("[");
  await sees(page.locator("#header"), other.id);
  await page.keyboard.press("3");
  await sees(page, `Connect to api.test:${server.port}`);
  await press(page.locator(".denial", { hasText: "Connect to" }), "Grant to session");
  await sees(page.locator(".denial", { hasText: "Connect to" }), "granted");
  assert.equal((await other.sh(fetching)).stdout.text, "hello");
  await page.keyboard.press("1");
  await sees(row(page, "curl").locator(".facts"), `api.test:${server.port}`);
});
