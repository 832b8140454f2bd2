import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, eventually, launch, press, row, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

test("a change is shown as a diff and undone, past a conflict only when forced", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("a.txt", "one\ntwo\n");
  const [session, page] = await Promise.all([fixture.session("allow"), fixture.page(browser)]);
  await session.sh("sed -i s/two/three/ a.txt");
  await press(row(page, "sed"), "Show diff");
  await sees(page.locator(".removed"), "-two");
  await sees(page.locator(".added"), "+three");
  await press(page, "Undo…");
  await press(page, "Undo");
  await sees(row(page, "sed -i").locator("xpath=.."), "undone");
  assert.equal(fixture.read("a.txt"), "one\ntwo\n");

  await session.call("fs.write", { path: "a.txt", content: "the agent's\n" });
  fixture.write("a.txt", "mine\n");
  await page.getByRole("link", { name: "Changes" }).click();
  await sees(row(page, "write a.txt"), "+the agent's");
  await press(row(page, "write a.txt"), "Undo…");
  await sees(page.getByRole("dialog").locator(".warning"), "a.txt");
  assert.equal(fixture.read("a.txt"), "mine\n");
  await press(page, "Undo, overwriting the conflicts");
  await eventually(() => fixture.read("a.txt") === "one\ntwo\n");
});

test("a conflict is shown line by line, and the rest can be undone", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("other.txt", "old\n");
  fixture.cli("run", "-c", "echo agent | tee a.txt > other.txt");
  fixture.write("a.txt", "mine\n");
  const page = await fixture.page(browser);
  await press(row(page, "echo agent"), "Show diff");
  await press(page, "Undo…");
  await sees(page.getByRole("dialog"), "+mine");
  await press(page, "Undo the rest");
  await eventually(() => fixture.read("other.txt") === "old\n");
  assert.equal(fixture.read("a.txt"), "mine\n");
});

test("a recorded run of another process is listed, and stopped while it runs", async (t) => {
  const fixture = Fixture.of(t);
  fixture.cli("run", "--record", "-c", "touch earlier");
  const page = await fixture.page(browser);
  await sees(row(page, "touch earlier"), "exit 0");
  const run = fixture.start("run", "--record", "--", "sleep", "600");
  await press(row(page, "sleep 600"), "Stop");
  assert.deepEqual(await run.ended, [143, null]);
  await sees(row(page, "sleep 600"), "stopped");
});

test("a step of a run that goes on is not shown as a failure", async (t) => {
  const fixture = Fixture.of(t);
  const page = await fixture.page(browser);
  fixture.start("run", "-c", "touch made; sleep 600");
  await sees(row(page, "touch made"), "step");
});
