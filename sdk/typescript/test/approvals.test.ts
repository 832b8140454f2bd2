import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import type { Approver, Verdict } from "../src/index.js";
import { project } from "./fixture.js";

test("only what the approver approves runs", async (t) => {
  const { open, workspace } = project(t);
  const verdicts: Verdict[] = ["deny", "once", ["b"]];
  const session = await open({ approval: "on", approver: () => Promise.resolve(verdicts.shift()) });
  await assert.rejects(session.exec("touch denied"), { code: "not_approved" });
  await session.exec("touch approved");
  const write = (id: string) => ({ id, name: "fs.write", arguments: { path: id, content: "é" } });
  assert.deepEqual(await session.authorize(["a", "b"].map(write)), ["b"]);
  await assert.rejects(session.write("a", "é", { call: "a" }), { code: "not_approved" });
  await session.write("b", "é", { call: "b" });
  assert.deepEqual(readdirSync(workspace), [".env", ".git", "approved", "b"]);
});

test("an approver that fails denies", async (t) => {
  const { open, workspace } = project(t);
  const broken = [() => Promise.reject(new TypeError()), () => true, () => ["unasked"]];
  for (const approver of broken as Approver[]) {
    const session = await open({ approval: "on", approver });
    await assert.rejects(session.exec("touch ran"), TypeError);
    assert.deepEqual((await session.status()).pending, []);
  }
  assert(!existsSync(`${workspace}/ran`));
});

test("an abort denies a pending request, whatever the approver then says", async (t) => {
  const { open, workspace } = project(t);
  const abort = new AbortController();
  const approver = () => {
    abort.abort();
    return "once" as const;
  };
  const session = await open({ approval: "on", approver });
  await assert.rejects(session.exec("touch ran", { signal: abort.signal }), { name: "AbortError" });
  assert(!existsSync(`${workspace}/ran`));
});

test("an answer from elsewhere takes the prompt down", async (t) => {
  let prompt: AbortSignal | undefined;
  const approver: Approver = async ({ request }, signal) => {
    prompt = signal;
    await Promise.all([once(signal, "abort"), session.respond(request, "once")]);
    return "deny" as const;
  };
  const session = await project(t).open({ approval: "on", approver });
  assert.equal((await session.exec("true")).exit_code, 0);
  assert(prompt?.aborted);
});

test("a session resumes with its approval policy", async (t) => {
  const { client, open } = project(t);
  const session = await open();
  await session.setApproval("network");
  await session.close();
  assert.equal((await (await client.open({ id: session.id })).permissions()).approval, "network");
});

test("an approver that listens answers refusals", async (t) => {
  const server = createServer((_, response) => response.end("hello")).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const host = `api.test:${(server.address() as AddressInfo).port}`;
  const verdicts: Verdict[] = ["always", "once", "deny"];
  const asked: unknown[] = [];
  const approver: Approver = ({ denial }) => {
    asked.push(denial?.target);
    return verdicts.shift();
  };
  const policy = { network: { addresses: { "api.test": "127.0.0.1" } } };
  const session = await project(t).open({ listen: true, policy, approver });
  assert.equal((await session.exec(`curl -fsS http://${host}/`)).stdout.text, "hello");
  assert.deepEqual(await session.remembered(), [
    { kind: "host", target: host, scope: "repository" },
  ]);
  await session.forget(["--allow-host", host]);
  assert.notEqual((await session.exec(`curl -fsS http://${host}/`)).exit_code, 0);
  assert.deepEqual(asked, [host, undefined, host]);
});
