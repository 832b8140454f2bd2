import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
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

test("workspaces of one name are told apart on a phone", async (t) => {
  const fixture = Fixture.of(t);
  for (const parent of ["client", "server"]) {
    const workspace = join(fixture.home, parent, "app");
    mkdirSync(workspace, { recursive: true });
    void (await fixture.open({ workspace, approval: "on" })).sh(`echo ${parent}`);
  }
  const page = await fixture.page(browser, undefined, { viewport: { width: 375, height: 700 } });
  await press(page, "Sessions");
  for (const parent of ["client", "server"]) {
    await sees(page.locator("#places"), `${parent}/app`);
    await sees(
      page.locator(".request", { hasText: `echo ${parent}` }).getByRole("link"),
      `${parent}/app`,
    );
  }
  assert.match(await page.locator("#header h1").textContent(), /^(client|server)\/app/);
});
