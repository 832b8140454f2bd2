import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, launch, press, row, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

const settled = (page, text) =>
  page.locator(".request", { hasText: text }).locator(".primary:enabled").waitFor();

test("requests are answered by click and by key", async (t) => {
  const fixture = Fixture.of(t);
  const page = await fixture.page(browser);
  await sees(page, "Nothing has run yet");
  const session = await fixture.session("on");

  fixture.write("sub/keep", "");
  let reply = session.sh("touch once", { cwd: "sub" });
  await sees(page.locator(".request"), `${fixture.workspace}/sub`);
  await sees(page, "Approval is needed to run a command");
  assert.match(await page.title(), /^\(1\)/);
  await press(page, "Allow once");
  assert.equal((await reply).exit_code, 0);
  assert.ok(fixture.has("sub/once"));

  reply = session.sh("touch denied");
  await settled(page, "touch denied");
  await page.keyboard.press("n");
  assert.equal((await reply).error, "not_approved");
  assert.ok(!fixture.has("denied"));
  await sees(row(page, "touch denied"), "not approved");

  reply = session.sh("sleep 600", { background: true });
  await settled(page, "sleep 600");
  await page.keyboard.press("a");
  await reply;
  assert.ok((await session.sh("sleep 600", { background: true })).job);

  const calls = ["a", "b"].map((id) => ({ id, name: "exec", arguments: { script: `echo ${id}` } }));
  reply = session.call("authorize", { calls });
  await page.getByLabel("Call a").uncheck();
  await press(page, "Allow once");
  assert.deepEqual((await reply).approved, ["b"]);

  reply = session.sh("touch aborted");
  await sees(page, "touch aborted");
  await press(page, "Abort");
  assert.equal((await reply).error, "not_approved");
  await sees(row(page, "sleep 600"), "stopped");

  await page.getByLabel("Permissions").focus();
  await page.keyboard.press("a");
  assert.equal(await page.getByLabel("Permissions").inputValue(), "on");
  assert.equal(await page.locator(".policy.warning").count(), 0);
  await page.getByLabel("Permissions").selectOption("allow");
  await sees(page.locator(".policy.warning"), "Calls run without asking");
  assert.equal((await session.sh("true")).exit_code, 0);
});
