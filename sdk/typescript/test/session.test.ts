import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { type SessionEvent, StockadeError } from "../src/index.js";
import { project } from "./fixture.js";

test("a script runs with its options", async (t) => {
  const { open, workspace } = project(t, { options: ["--env", "B=2"] });
  mkdirSync(`${workspace}/sub`);
  await using session = await open({ policy: { env: { set: { C: "3" } } } });
  const options = { stdin: "é\n", env: { A: "1" }, cwd: "sub" };
  const report = await session.exec("cat; echo $A$B$C $PWD; exit 3", options);
  assert.deepEqual([report.stdout.text, report.exit_code], [`é\n123 ${workspace}/sub\n`, 3]);
  assert.equal((await session.exec(["echo", "$A"])).stdout.text, "$A\n");
  assert.equal((await session.exec("sleep 60", { timeout_ms: 50 })).status, "timed_out");
});

test("a secret is refused until its grant is approved", async (t) => {
  const session = await project(t).open({ approver: () => "once" });
  assert.equal((await session.exec("cat .env")).stdout.text, "KEY=stockade-stand-in\n");
  const error = await session.readText(".env").catch((error: unknown) => error);
  assert(error instanceof StockadeError && error.code === "denied" && error.denial?.grant);
  await session.grant(error.denial.grant);
  assert.equal(await session.readText(".env"), "KEY=hidden\n");
});

test("files of any size and content come back whole", async (t) => {
  const { open, workspace } = project(t);
  const session = await open();
  const [text, data] = ["é€".repeat(500_000), Buffer.alloc(17 << 20, "00ff7f", "hex")];
  await Promise.all([session.write("deep/text", text), session.write("deep/data", data)]);
  assert.equal(await session.readText("deep/text"), text);
  assert(data.equals(await session.readBytes("deep/data")));
  assert(data.equals(readFileSync(`${workspace}/deep/data`)));
  assert.equal((await session.read("deep/text", { offset: 2, max_bytes: 3 })).content, "€");
  assert.equal(await session.edit("deep/text", "é", "e", { all: true }), 500_000);
  assert.equal((await session.list("deep")).map((it) => it.name).join(), "data,text");
  assert.equal(await session.which("sh"), "/usr/bin/sh");
});

test("the git tool switches and reads", async (t) => {
  const session = await project(t).open();
  await session.switch("topic", { create: true });
  assert.match((await session.git(["status", "--branch", "--short"])).stdout.text, /topic/);
  await assert.rejects(session.git(["push"]), { code: "denied" });
});

test("a run can be reviewed and undone", async (t) => {
  const { open, workspace } = project(t);
  const session = await open();
  const { id, changes } = await session.exec("echo new > made");
  assert.equal(changes?.[0]?.path, "made");
  assert.deepEqual([(await session.log())[0]?.id, (await session.show()).id], [id, id]);
  assert.match((await session.diff(id)).diff, /\+new/);
  await session.undo(id, { dry_run: true });
  assert(existsSync(`${workspace}/made`));
  await session.undo(id);
  assert(!existsSync(`${workspace}/made`));
  assert.deepEqual([await session.checkpoint("start")], await session.checkpoints());
  await session.exec("touch a b");
  assert.match((await session.diff(undefined, { since: "start", patch: true })).diff, /new file/);
  await session.undo(undefined, { to: "start", paths: ["a"] });
  assert(!existsSync(`${workspace}/a`) && existsSync(`${workspace}/b`));
});

test("streams of the same script each get their own events", async (t) => {
  const session = await project(t).open();
  const hear = async (N: string) => {
    let received = "";
    for await (const event of session.stream("echo $N", { env: { N } })) {
      if (event.kind !== "telemetry") received += event.kind === "stdout" ? event.text : event.kind;
    }
    assert.equal(received, `started${N}\nfinished`);
  };
  await Promise.all(["1", "2", "3", "4"].map(hear));
});

test("leaving a stream ends the command", async (t) => {
  let last: SessionEvent | undefined;
  const session = await project(t).open({ onEvent: (event) => (last = event) });
  for await (const event of session.stream("echo begun; sleep 600")) {
    if (event.kind === "stdout") break;
  }
  assert(last?.kind === "finished");
  assert.deepEqual([last.report.status, last.report.stdout.text], ["cancelled", "begun\n"]);
  await assert.rejects(session.stream("true", { cwd: "/" }).next(), { code: "invalid_input" });
});

test("an abort ends only that command, even before it has started", async (t) => {
  const session = await project(t).open();
  const [script, abort] = ["until [ -e /tmp/go ]; do sleep 0.01; done", new AbortController()];
  const [kept, aborted] = [session.exec(script), session.exec(script, { signal: abort.signal })];
  abort.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  const late = session.write("/tmp/no", "", { signal: abort.signal });
  await assert.rejects(late, { name: "AbortError" });
  await session.write("/tmp/go", "");
  assert.equal((await kept).status, "exited");
  await assert.rejects(session.read("/tmp/no"), { code: "not_found" });
});

test("a listener that throws ends the command", async (t) => {
  const session = await project(t).open();
  await assert.rejects(session.exec("sleep 600", { onEvent: () => assert.fail("mine") }), /mine/);
});

test("a job takes input, and can be resized and stopped", async (t) => {
  const session = await project(t).open();
  const cat = await session.start("cat");
  await cat.write("one");
  assert.equal((await cat.poll(60_000)).stdout, "one");
  await cat.write(Buffer.from("two"), { close: true });
  assert.equal((await cat.wait()).stdout.text, "onetwo");
  const shell = await session.start("read; stty size", { tty: true });
  await shell.resize(11, 22);
  await shell.write("\n");
  assert.match((await shell.wait()).stdout.text, /11 22/);
  assert.equal((await (await session.start("sleep 600")).stop()).status, "cancelled");
});

test("a bad call fails alone", async (t) => {
  const session = await project(t).open();
  await assert.rejects(session.exec("echo \ud800"), { code: "invalid_input" });
  await assert.rejects(session.exec("true", { timeout_ms: NaN }), { code: "invalid_input" });
  await assert.rejects(session.exec(Array<string>(200_001).fill("x")), { code: "too_large" });
  assert.equal((await session.exec("true")).exit_code, 0);
});

test("a model's calls run with no tool of the agent's own", async (t) => {
  const session = await project(t).open();
  const { tools } = await session.tools();
  assert.equal(tools.find((tool) => tool.name === "bash")?.input_schema.type, "object");
  await session.callTool("write_file", { path: "a", content: "one\n" });
  await session.git(["apply"], { stdin: "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n" });
  assert.match((await session.callTool("bash", '{"command": "cat a"}')).text, /two/);
  const refused = await session.callTool("read_file", { path: ".env" });
  assert(refused.is_error && refused.text.includes("stockade allow"));
});

test("a write that is too large names the limit", async (t) => {
  const session = await project(t).open();
  await assert.rejects(session.write("a", Buffer.alloc(55 << 20)), /at most 50 MiB/);
});

test("a forgotten session cannot be resumed, and its audit trail stays", async (t) => {
  const { client, open } = project(t);
  const session = await open();
  await session.exec("echo remembered");
  await session.close({ forget: true });
  await assert.rejects(client.open({ id: session.id }), { code: "not_found" });
  assert((await session.audit()).some((entry) => entry.arguments?.script === "echo remembered"));
});

test("a shell lasts, and what it leaves running takes a signal", async (t) => {
  const session = await project(t).open();
  const first = await session.exec("A=1; sleep 600 &", { shell: "main" });
  const options = { shell: "main", interleave: true };
  assert.equal(
    (await session.exec("echo $A; echo 2 >&2; echo 3", options)).stdout.text,
    "1\n2\n3\n",
  );
  const job = session.job(first.job ?? "");
  await job.signal("SIGTERM");
  assert.notEqual((await job.wait()).status, "cancelled");
});
