import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, becomes, launch, opened, press, row, sees, tab } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

const offers = (within) => within.locator(".denial .actions > *").allTextContents();
const OFFERED = ["Copy", "Grant to session", "Always allow"];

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
  const page = await fixture.page(browser, `${url}#session=${session.id}`, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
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

test("a grant is shown as given for as long as it holds, and no longer", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write(".env", "KEY=value\n");
  const [session, page] = await Promise.all([fixture.session("allow"), fixture.page(browser)]);
  await session.sh("cat .env");
  const refused = await opened(page, "cat .env");
  await becomes(() => offers(refused), OFFERED);
  await session.child.end();
  await becomes(() => offers(refused), ["Copy", "Always allow"]);

  let resumed = await fixture.open({ id: session.id });
  await press(refused, "Grant to session");
  await sees(row(page, "--allow-read"), "granted");
  await page.reload();
  await becomes(async () => offers(await opened(page, "cat .env")), ["Copy", "granted"]);
  await tab(page, "Grants");
  await sees(page.locator(".group", { hasText: "Until this session ends" }), fixture.path(".env"));

  await resumed.call("session.close");
  resumed = await fixture.open({ id: session.id });
  await sees(page, "No grants");
  await tab(page, "Timeline");
  await sees(row(page, "--allow-read"), "grant ended");
  await tab(page, "Denials");
  await becomes(() => offers(page.locator("#view")), OFFERED);
  assert.equal((await resumed.call("fs.read", { path: ".env" })).error, "denied");
});

test("a host stays granted when an older job reports its denial, or a pattern covers it", async (t) => {
  const fixture = Fixture.of(t);
  const hosts = ["a", "b"].flatMap((name) => ["--add-host", `${name}.api.test=127.0.0.1`]);
  const [session, { port }] = await Promise.all([
    fixture.session("allow", ...hosts),
    fixture.server(),
  ]);
  const wait = "until test -e go; do sleep 0.02; done";
  const { job } = await session.sh(
    `${wait}; curl -s a.api.test:${port} b.api.test:${port}; touch done; sleep 600`,
    { background: true },
  );
  fixture.write("go", "");
  await becomes(() => fixture.has("done"), true);
  await session.sh(`curl -s a.api.test:${port}`);
  const page = await fixture.page(
    browser,
    `${(await fixture.console()).url}#session=${session.id}&only=denials`,
  );
  const denial = (name) => page.locator(".denial", { hasText: `Connect to ${name}.api.test` });
  await press(denial("a"), "Grant to session");
  await sees(denial("a"), "granted");
  assert.equal((await session.request("job.stop", { job })).error, undefined);
  await sees(denial("b"), "Grant to session");
  assert.equal(await denial("a").locator(".tag").textContent(), "granted");
  fixture.cli("allow", "host", `*.api.test:${port}`);
  await sees(denial("b"), "granted");
});

test("a saved grant is listed, and removed", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write(".env", "KEY=value\n");
  const [session, page] = await Promise.all([fixture.session("allow"), fixture.page(browser)]);
  await session.sh("cat .env");
  await press(page, "Always allow");
  await sees(row(page, "--allow-read"), "remembered");
  assert.equal((await session.sh("cat .env")).stdout.text, "KEY=value\n");
  await tab(page, "Grants");
  fixture.cli("allow", "--global", "localhost");
  await press(page.locator(".group", { hasText: "everywhere" }), "Remove localhost");
  await press(page, `Remove read ${fixture.path(".env")}`);
  await sees(page, "No grants");
  assert.deepEqual(JSON.parse(fixture.cli("allow", "--list", "--json")), []);
  assert.equal((await session.call("fs.read", { path: ".env" })).error, "denied");
  await tab(page, "Timeline");
  await sees(row(page, "--allow-read"), "grant ended");
});

test("a published port is a link for as long as it is published", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("index.html", "served");
  const [free, page] = await Promise.all([fixture.server(), fixture.page(browser)]);
  await free.close();
  const run = fixture.start(
    "run",
    "--publish",
    "auto",
    "-c",
    `python3 -m http.server ${free.port} >/dev/null 2>&1`,
  );
  const link = page.locator("#header").getByRole("link", { name: `localhost:${free.port}` });
  assert.equal(await link.getAttribute("href"), `http://localhost:${free.port}/`);
  await becomes(
    () => fetch(`http://127.0.0.1:${free.port}/`).then((it) => it.text(), String),
    "served",
  );
  await run.end();
  await link.waitFor({ state: "detached" });
});
