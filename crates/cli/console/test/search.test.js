import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, becomes, commands, launch, row, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

test("one command among 500 is found by its words, files, hosts and status", async (t) => {
  const fixture = Fixture.of(t);
  const [session, { port }] = await Promise.all([
    fixture.session("allow", "--add-host", "rates.test=127.0.0.1"),
    fixture.server(),
  ]);
  fixture.write("make.sh", "for n in $(seq 300); do touch a$n.c; done; touch 'z Needle.c'");
  const [making, fetching] = ["sh make.sh", `curl -s rat$'e's.test:${port}; true`];
  for (const script of ["echo Haystack", making, fetching, "exit 12", "exit 1"])
    await session.sh(script);
  for (let count = 0; count < 495; count++) await session.sh(`: ${count}`);
  const page = await fixture.page(browser);
  await row(page, ": 494").waitFor();
  await page.keyboard.press("/");
  for (const [words, wanted] of [
    ["hayst", ["echo Haystack"]],
    ["needle", [making]],
    ["rates.test", [fetching]],
    ["failed", ["exit 1", "exit 12"]],
    ["status:exit 1", ["exit 1"]],
    ["command:needle", []],
    ["status:denied host:rates", [fetching]],
    ['file:"z needle" status:ok', [making]],
  ]) {
    await page.getByLabel("Search").fill(words);
    await becomes(() => commands(page), wanted);
  }
  assert.equal(await page.locator(".named > *").first().textContent(), "z Needle.c");
  await page.reload();
  await becomes(() => commands(page), [making]);
  await page.goBack();
  await row(page, ": 494").waitFor();

  await page.getByLabel("Search").fill("command:4");
  await page.getByRole("link", { name: "Older" }).click();
  await row(page, ": 444").waitFor();
  assert.deepEqual(
    (await commands(page)).filter((it) => !it.includes("4")),
    [],
  );
});

test("a row has an address, and names its files while it is closed", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("gone.py", "");
  const session = await fixture.session("allow");
  await session.sh("touch {a..h}.log; rm *.py");
  await session.sh("true");
  const page = await fixture.page(browser);
  const summary = row(page, "touch").locator("> summary");
  await sees(summary, "gone.py");
  await sees(summary, "and 6 more");
  const address = await summary.getByTitle("This row's address").evaluate((it) => it.href);
  for (let count = 0; count < 60; count++) await session.sh("true");
  const other = await fixture.page(browser, address);
  await sees(other.locator(".files"), "h.log");
  assert.deepEqual(await commands(other), ["touch {a..h}.log; rm *.py"]);
  await other.goto(address.replace(/run=\w+/, "run=none"));
  await sees(other, "is no longer kept");
});
