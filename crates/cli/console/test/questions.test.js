import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { Fixture, eventually, launch, press, sees } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

const PAUSE = "until rm go 2>/dev/null; do sleep 0.02; done";

const output = (fixture, ...words) =>
  text(fixture.start("run", "--add-host", "api.test=127.0.0.1", ...words).stdout);

test("an open page is asked about a refusal, and the command goes on", async (t) => {
  const fixture = Fixture.of(t);
  const [server, page] = await Promise.all([fixture.server(), fixture.page(browser)]);
  // The page listens from its first poll on.
  await page.waitForResponse("**/api/wait");
  const fetching = `curl -fsS http://api.test:${server.port}/`;
  const markup = "<img src=x onerror=alert(1)>";
  const run = output(fixture, "-c", `${fetching}; ${fetching} # ${markup}`);
  const card = page.locator(".request");
  for (const part of [`connect to api.test:${server.port}`, markup, fixture.workspace]) {
    await sees(card, part);
  }
  await sees(card, `--allow-host api.test:${server.port}`);
  assert.deepEqual([server.connections, await card.locator("img").count()], [0, 0]);
  await press(card, "Allow once");
  await eventually(() => server.heard.length === 1);
  await press(card, "Allow for this run");
  assert.equal(await run, "hellohello");

  await output(fixture, "--ask-timeout", "50ms", "-c", fetching);
  await sees(card, "Its run has ended");
  await press(card, "Always allow");
  await card.waitFor({ state: "detached" });
  assert.equal(await output(fixture, "-c", fetching), "hello");
});

test("a wrapped agent's denials are shown, and granted while it runs", async (t) => {
  const fixture = Fixture.of(t);
  const servers = await Promise.all([fixture.server(), fixture.server()]);
  const fetching = servers.map(({ port }) => `curl -fs http://api.test:${port}/`).join("; ");
  const script = `${fetching}; touch refused; ${PAUSE}; ${fetching}`;
  const run = output(fixture, "--agent", "claude", "-c", script);
  await eventually(() => fixture.has("refused"));
  const page = await fixture.page(browser);
  await sees(page.locator("#header"), "Wrapped agent");
  await page.keyboard.press("3");
  for (const [index, label] of ["Grant to run", "Always allow"].entries()) {
    const hasText = `stockade allow host api.test:${servers[index].port}`;
    await press(page.locator(".denial", { hasText }), label);
    await sees(page.locator(".denial", { hasText }).locator(".tag"), "granted");
  }
  fixture.write("go", "");
  assert.equal(await run, "hellohello");
  const remembered = JSON.parse(fixture.cli("allow", "--list", "--json"));
  assert.deepEqual(
    remembered.map((it) => it.target),
    [`api.test:${servers[1].port}`],
  );
  await page.locator("#places a", { hasText: "claude" }).waitFor({ state: "detached" });
});

test("a session's question says how long a yes lasts, and whether the command still waits", async (t) => {
  const fixture = Fixture.of(t);
  const [server, page] = await Promise.all([fixture.server(), fixture.page(browser)]);
  const session = await fixture.open(
    { approval: "allow", ask: true },
    "--add-host",
    "api.test=127.0.0.1",
  );
  const fetching = `curl -fsS http://api.test:${server.port}/`;
  const { job } = await session.sh(fetching, { background: true });
  const card = page.locator(".request");
  await card.locator(".primary:enabled").waitFor();
  assert.doesNotMatch(await card.textContent(), /stopped waiting/);
  await session.request("job.stop", { job });
  await sees(card, "The command has stopped waiting");
  await press(card, "Allow for this session");
  await card.waitFor({ state: "detached" });
  assert.equal((await session.sh(fetching)).stdout.text, "hello");
});

test("a write outside the workspace waits, and can be allowed always", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("../notes/todo.txt", "");
  const page = await fixture.page(browser);
  const writing = (word) => ["-c", `echo ${word} >> ~/notes/todo.txt`];
  const run = fixture.start("run", "--ask", ...writing("one"));
  await sees(page.locator(".request"), "wants to write");
  assert.equal(fixture.read("../notes/todo.txt"), "");
  await press(page.locator(".request"), "Always allow");
  assert.deepEqual(await run.ended, [0, null]);
  fixture.cli("run", ...writing("two"));
  assert.equal(fixture.read("../notes/todo.txt"), "one\ntwo\n");
});
