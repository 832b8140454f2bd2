import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { binary, Disconnected, type SessionEvent } from "../src/index.js";
import { project, ROOT } from "./fixture.js";

test("the types have not drifted from the schema", () => {
  assert.doesNotThrow(() =>
    execFileSync(`${ROOT}sdk/tools/generate.py`, ["--check", "--binary", binary()]),
  );
});

test("every method of the protocol is offered", () => {
  const read = (name: string) => readFileSync(`${ROOT}sdk/typescript/src/${name}.ts`, "utf8");
  const source = ["audit", "client", "connection", "job", "session", "transfers"].map(read).join();
  const methods = read("protocol").match(/"[\w.]+"(?=: \{ params)/g);
  assert.deepEqual(
    methods?.filter((name) => !source.includes(`(${name},`)),
    [],
  );
});

test("any command can carry the server", async (t) => {
  const session = await project(t, { command: ["sh", "-c", 'cat | "$0" serve', binary()] }).open();
  assert.equal((await session.exec("echo a")).stdout.text, "a\n");
});

test("a transport that fails is named", async (t) => {
  for (const [command, message] of [
    [["/no/such/program"], /cannot start \/no\/such\/program/],
    [["sh", "-c", "echo no route >&2; exit 255"], /status 255: no route/],
    [["sh", "-c", "echo Welcome; cat >/dev/null"], /Welcome.*stdout/],
    [["sh", "-c", "no-stockade serve"], /not found; install stockade there/],
    [["sh", "-c", "printf '\\033[2J' >&2"], /status 0: \\u\{1b\}/],
    [["cat"], /no terminal/],
  ] as const) {
    await assert.rejects(project(t, { command }).open(), { name: "Disconnected", message });
  }
});

test("a server that dies fails calls in progress and later ones", async (t) => {
  const command = ["sh", "-c", 'echo $$ >~/pid; exec "$0" serve', binary()];
  const { home, open } = project(t, { command });
  const session = await open();
  const onEvent = () => process.kill(Number(readFileSync(`${home}/pid`, "utf8")), "SIGKILL");
  await assert.rejects(session.exec("sleep 600", { onEvent }), /killed by SIGKILL/);
  await assert.rejects(session.list(), Disconnected);
  await session.close();
});

test("a transport that never answers is given up", async (t) => {
  const { open } = project(t, { command: ["sleep", "600"], linkTimeoutMs: 100 });
  await assert.rejects(open(), { name: "Disconnected", message: /nothing has come through sleep/ });
});

test("an idle link lives, and one that hangs ends the commands on both sides", async (t) => {
  const command = [`${ROOT}sdk/tools/hanging_transport.py`, binary(), "serve"];
  const { home, open, workspace } = project(t, { command, linkTimeoutMs: 4000 });
  const session = await open();
  await setTimeout(5500);
  const onEvent = ({ kind }: SessionEvent) => {
    if (kind === "stdout") writeFileSync(`${home}/hang`, "");
  };
  const holding = session.exec("flock held sh -c 'echo locked; sleep 600'", { onEvent });
  await assert.rejects(holding, /nothing has come through/);
  execFileSync("flock", ["--timeout", "60", `${workspace}/held`, "true"]);
});

test("a client that is left open lets Node exit", async (t) => {
  const { env, home, workspace } = project(t);
  // The server outlives Node, and writes to the home folder until it has ended.
  const server = `${home}/server`;
  writeFileSync(server, '#!/bin/sh\n"$REAL" "$@"\n: > ~/ended\n', { mode: 0o755 });
  const script = `
    import { Client } from "${new URL("../src/index.js", import.meta.url).href}";
    const session = await new Client().open({ approval: "allow" });
    process.stdout.write((await session.exec("echo done")).stdout.text);`;
  const variables = { ...env, STOCKADE_BINARY: server, REAL: binary() };
  const options = { cwd: workspace, env: variables, timeout: 60_000 };
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], options);
  assert.equal(output.toString(), "done\n");
  const signal = AbortSignal.timeout(60_000);
  while (!existsSync(`${home}/ended`)) await setTimeout(10, undefined, { signal });
});
