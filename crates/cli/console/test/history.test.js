import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { after, test } from "node:test";
import { Fixture, becomes, commands, launch, opened, press, row, sees, tab } from "./fixture.js";

const browser = await launch();
after(() => browser.close());

/** It runs the hooks in its `--settings` around each call, as Claude Code does. */
const AGENT = `#!/usr/bin/python3
import json, os, subprocess, sys, time
hooks = json.loads(sys.argv[2])["hooks"]
before, after = (hooks[event][0]["hooks"][0]["command"] for event in ["PreToolUse", "PostToolUse"])
for command in ["touch a", "touch b"]:
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}}).encode()
    for script in [before, command, after]:
        subprocess.run(script, shell=True, input=call, check=True, stdout=subprocess.DEVNULL)
while not os.path.exists("go"):
    time.sleep(0.02)
`;

test("a step of a run that goes on is not shown as a failure", async (t) => {
  const fixture = Fixture.of(t);
  const page = await fixture.page(browser);
  fixture.start("run", "-c", "touch made; sleep 600");
  await sees(row(page, "touch made"), "step");
});

test("a wrapped agent's calls are steps, while it runs and afterwards", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("../.local/bin/claude", AGENT);
  chmodSync(fixture.path("../.local/bin/claude"), 0o755);
  fixture.options.env.PATH += `:${fixture.home}/.local/bin`;
  const agent = fixture.start("run", "--agent", "claude", "--", "claude");
  await becomes(() => fixture.has("b"), true);
  const page = await fixture.page(browser);
  await sees(page.locator("#header"), "Wrapped agent");
  await sees(row(page, "Bash: touch b"), "step");
  fixture.write("go", "");
  await agent.ended;
  await sees(page.locator("#header"), "Recorded runs");
  await sees(row(page, "claude"), "exit 0");

  await page.getByRole("link", { name: "2 steps" }).click();
  await becomes(async () => (await commands(page)).slice(1), ["Bash: touch b", "Bash: touch a"]);
  await press(await opened(page, "Bash: touch a"), "Undo…");
  await press(page, "Undo");
  await sees(row(page, "claude"), "partly undone");
  assert.deepEqual([fixture.has("a"), fixture.has("b")], [false, true]);
  const tags = (text) => row(page, text).locator("> summary a.tag").allTextContents();
  assert.deepEqual([await tags("touch a"), await tags("touch b")], [["undone"], []]);
});

test("a checkpoint is made, compared with, gone back to and removed", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("allow"), fixture.page(browser)]);
  await session.sh("echo one > a.txt");
  await tab(page, "Checkpoints");
  await page.getByLabel("Checkpoint name").fill("<b>any</b>");
  await press(page, "Make a checkpoint");
  await sees(page.locator(".checkpoint"), "<b>any</b>");
  await session.sh("echo two > a.txt");
  await session.sh("touch b.txt");
  await press(page, "Changes since");
  await sees(page, "+two");
  await press(page, "Go back…");
  await sees(page.getByRole("dialog"), "b.txt");
  await session.sh("touch c.txt");
  await press(page, "Undo");
  await sees(page, "more has changed meanwhile");
  assert.ok(fixture.has("b.txt"));
  await press(page, "Undo");
  await sees(page, "Reverted 3 changes");
  assert.deepEqual([fixture.read("a.txt"), fixture.has("c.txt")], ["one\n", false]);
  await press(page, "Remove…");
  await press(page, "Remove");
  await sees(page, "No checkpoints");
  await tab(page, "Timeline");
  await sees(row(page, "echo two"), "undone");
  assert.equal(await row(page, "echo one").locator("a.tag").count(), 0);
});

test("forks stand side by side, and are applied past a conflict only when told", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("a.txt", "base\n");
  for (const name of ["left", "right"])
    fixture.cli("run", "--fork", name, "-c", `echo ${name} > a.txt`);
  const page = await fixture.page(browser);
  await sees(row(page, "echo left"), "fork left");
  await tab(page, "Forks");
  const [left, right] = ["left", "right"].map((name) =>
    page.locator(".fork", { has: page.getByRole("heading", { name }) }),
  );
  await sees(left, "+left");
  await sees(right, "+right");
  assert.equal((await left.boundingBox()).y, (await right.boundingBox()).y);

  await press(left, "Apply…");
  await press(page, "Apply");
  await sees(left, "It has nothing to apply");
  assert.equal(fixture.read("a.txt"), "left\n");
  await press(right, "Apply…");
  await sees(page.getByRole("dialog").locator(".removed"), "-left");
  await sees(page.getByRole("dialog").locator(".added"), "+right");
  await press(page, "Apply, marking the conflicts");
  await sees(page, "Conflicts that are left to you");
  assert.match(fixture.read("a.txt"), /<<<<<<<.*left.*right.*>>>>>>>/s);
  await press(page, "Close");
  await press(left, "Drop…");
  await press(page, "Drop");
  await left.waitFor({ state: "detached" });
  const entries = fixture
    .cli("audit", "--json")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const calls = entries.filter((it) => it.by === "console").map((it) => it.tool);
  assert.deepEqual(calls, ["fork.apply", "fork.apply", "fork.drop"]);
});

test("a session in a fork has its changes, and undoes them there", async (t) => {
  const fixture = Fixture.of(t);
  const session = await fixture.open({ approval: "allow", fork: "trial" });
  await session.sh("echo forked > a.txt");
  const page = await fixture.page(browser);
  await press(row(page, "echo forked"), "Show diff");
  await sees(page, "+forked");
  await press(page, "Undo…");
  await press(page, "Undo");
  await sees(page.locator("a.tag"), "undone");
  assert.equal((await session.sh("test -e a.txt")).exit_code, 1);
  await session.call("session.set_approval", { approval: "on" });
  void session.sh("rm -r src");
  await sees(page.locator(".request .facts"), "trial");
});
