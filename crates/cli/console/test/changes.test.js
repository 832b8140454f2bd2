import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { after, test } from "node:test";
import { Fixture, becomes, eventually, launch, opened, press, row, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

const listed = (within) => within.locator(".file code").allTextContents();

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

test("a deletion and a source file lead 350 new files, and every line can be reached", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("src/old.py", "print('old')\n");
  fixture.write("src/main.py", "one\n");
  const many =
    "mkdir gen dist; for n in $(seq 350); do echo $n > gen/$n.js; done; echo built > dist/app.js";
  fixture.cli(
    "run",
    "-c",
    `${many}; seq 400000 > a-huge.py; echo after > b.py; rm src/old.py; echo two > src/main.py`,
  );
  const page = await fixture.page(browser, undefined, { viewport: { width: 375, height: 700 } });
  await sees(page, "1 deleted, 1 modified, 354 created");
  assert.deepEqual((await listed(page)).slice(0, 4), [
    "src/old.py",
    "src/main.py",
    "a-huge.py",
    "b.py",
  ]);
  await press(page, "Show diff");
  for (const text of ["-print('old')", "+400000", "+after"]) await sees(page, text);
  const scrolls = (all) =>
    all.filter(
      (it) => it.scrollHeight > it.clientHeight + 1 && getComputedStyle(it).overflowY !== "visible",
    ).length;
  assert.equal(await page.locator(".changes *").evaluateAll(scrolls), 0);

  await press(page, "399901 more lines");
  const number = page.locator(".lines i", { hasText: /^1000$/ });
  assert.ok(await number.evaluate((it) => it.scrollWidth <= it.clientWidth), "its number fits");

  await press(page, "Hide diff");
  for (let left = 306; left > 0; left -= 50) await press(page, `${left} more files`);
  await becomes(async () => new Set(await listed(page)).size, 356);
  await page.getByLabel("Filter by path").fill("DIST");
  await becomes(() => listed(page), ["dist/"]);
  await page.getByRole("button", { name: "dist/" }).first().click();
  await press(page, "dist/app.js");
  await sees(page, "+built");
});

test("a rename is one line, and one file is undone by itself", async (t) => {
  const fixture = Fixture.of(t);
  for (const name of ["old.txt", "kept.txt"]) fixture.write(name, `${name}\n`);
  fixture.cli("run", "-c", "mv old.txt new.txt; echo changed > kept.txt; touch $'odd\\xff'");
  const page = await fixture.page(browser);
  await sees(page.locator(".file", { hasText: "renamed" }), "old.txt → new.txt");
  assert.equal((await listed(page)).length, 3);
  const run = page.locator(".activity", { hasText: "exit 0" });
  const undoFile = async (name) => {
    await press(run, `Undo ${name}`);
    await press(page, "Undo");
    await page.getByRole("dialog").waitFor({ state: "detached" });
  };
  await opened(page, "mv old.txt");
  await undoFile("new.txt");
  await sees(run, "partly undone");
  await sees(page.locator(".status"), "partial undo");
  assert.deepEqual([fixture.read("old.txt"), fixture.read("kept.txt")], ["old.txt\n", "changed\n"]);
  await undoFile("odd\ufffd");
  await sees(run.locator(".file", { hasText: "odd" }), "undone");
  await undoFile("kept.txt");
  await becomes(() => run.locator("> summary a.tag").textContent(), "undone");
  assert.deepEqual(readdirSync(fixture.workspace), ["kept.txt", "old.txt"]);
});

test("a run is tagged as undone by whoever did it, on any page, until it is redone", async (t) => {
  const fixture = Fixture.of(t);
  const session = await fixture.session("allow");
  const { id } = await session.sh("touch made");
  for (let count = 0; count < 55; count++) await session.sh("true");
  const page = await fixture.page(browser);
  await page.getByRole("link", { name: "Older" }).click();
  const tags = () => row(page, "touch made").locator("> summary a.tag").allTextContents();
  const cliUndo = (run) => JSON.parse(fixture.cli("undo", run, "--json")).id;
  await row(page, "touch made").waitFor();
  const undo = cliUndo(id);
  await becomes(tags, ["undone"]);
  const redo = cliUndo(undo);
  await becomes(tags, []);
  cliUndo(redo);
  await becomes(tags, ["undone"]);

  await page.locator("#places a[href^='#workspace']").click();
  const lines = () =>
    page
      .locator(".activity > summary")
      .evaluateAll((all) =>
        all.map((it) =>
          [...it.querySelectorAll(".status, code, a.tag")]
            .map((part) => part.textContent)
            .join(" | "),
        ),
      );
  await becomes(lines, [
    "undo | touch made",
    "redo | touch made | undone",
    "undo | touch made",
    "exit 0 | touch made | undone",
  ]);
});

test("a run that is dropped from the history stops offering its diff and its undo", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([
    fixture.session("allow", "--history-runs", "1"),
    fixture.page(browser),
  ]);
  await session.sh("touch first");
  const first = await opened(page, "touch first");
  await sees(first, "Undo…");
  for (const name of "abc") await session.sh(`touch ${name}`);
  await sees(first, "no longer kept");
  assert.equal(await first.getByRole("button").count(), 0);
});
