// Drives `stockade mcp` with the official TypeScript clients: node mcp_client.mjs BINARY.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as FirstClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as FirstTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const BINARY = path.resolve(process.argv[2]);
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

const current = {
  Client,
  Transport: StdioClientTransport,
  elicit: "elicitation/create",
  call: (client, params, options) => client.callTool(params, options),
};
const CLIENTS = {
  "2.x with initialize": { ...current, mode: "legacy" },
  "2.x at 2026-07-28": { ...current, mode: { pin: "2026-07-28" } },
  "1.x": {
    Client: FirstClient,
    Transport: FirstTransport,
    elicit: ElicitRequestSchema,
    call: (client, params, options) => client.callTool(params, undefined, options),
  },
};

async function eventually(condition) {
  for (const start = Date.now(); !condition(); await sleep(20)) {
    assert(Date.now() - start < 30_000, `never happened: ${condition}`);
  }
}

// With `answer`, approval is on and that answers the forms.
async function connect(context, kind, answer) {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "stockade-mcp")));
  const workspace = path.join(home, "project");
  const env = { HOME: home, PATH: "/usr/local/bin:/usr/bin:/bin" };
  execFileSync("git", ["init", "-q", workspace], { env });
  const client = new kind.Client(
    { name: "test", version: "1" },
    { capabilities: answer ? { elicitation: {} } : {}, versionNegotiation: { mode: kind.mode } },
  );
  if (answer) client.setRequestHandler(kind.elicit, answer);
  context.after(async () => {
    await client.close();
    execFileSync("chmod", ["-R", "u+rwX", home]);
    fs.rmSync(home, { recursive: true });
  });
  const args = ["mcp", "--workspace", workspace, ...(answer ? ["--approval", "on"] : [])];
  await client.connect(new kind.Transport({ command: BINARY, args, env }));
  return {
    client,
    call: (name, given, options) => kind.call(client, { name, arguments: given }, options),
    file: (name) => path.join(workspace, name),
  };
}

for (const [name, kind] of Object.entries(CLIENTS)) {
  test(`${name}: a command gives its report, text and image, and can be undone`, async (context) => {
    const { client, call, file } = await connect(context, kind);
    const { tools } = await client.listTools();
    assert(tools.find((tool) => tool.name === "read_file").annotations.readOnlyHint);
    const result = await call("bash", { command: `echo hi; base64 -d <<< ${PIXEL} > a.png` });
    assert.equal(result.structuredContent.stdout.text, "hi\n");
    assert.match(result.content[0].text, /created a\.png/);
    assert.deepEqual(result.content[1], { type: "image", mimeType: "image/png", data: PIXEL });
    await call("undo", {});
    assert(!fs.existsSync(file("a.png")));
    const refused = await call("write_file", { path: "/etc/stockade-test", content: "" });
    assert(refused.isError);
    assert.equal(refused.structuredContent.error.code, "denied");
  });

  test(`${name}: a flood of binary output leaves the connection open`, async (context) => {
    const { call } = await connect(context, kind);
    const flood = await call("bash", { command: "head -c 2M /dev/zero | tee /dev/stderr" });
    assert.match(flood.content[0].text, /bytes left out[^]*exit code 0/);
    assert(!(await call("bash", { command: "true" })).isError);
  });

  test(`${name}: progress arrives, and aborting ends the command`, async (context) => {
    const { call, file } = await connect(context, kind);
    const abort = new AbortController();
    const command = "trap 'touch ended' TERM; echo working; sleep 600 & wait";
    const onprogress = ({ message }) => message === "working" && abort.abort();
    await assert.rejects(call("bash", { command }, { signal: abort.signal, onprogress }), /abort/i);
    assert(abort.signal.aborted);
    await eventually(() => fs.existsSync(file("ended")));
  });

  test(`${name}: the user is asked through the client`, async (context) => {
    const replies = [{ action: "decline" }, { action: "accept", content: { decision: "once" } }];
    const { call, file } = await connect(context, kind, ({ params }) => {
      assert.match(params.message, /touch made/);
      return replies.shift();
    });
    assert((await call("bash", { command: "touch made" })).isError);
    assert(!fs.existsSync(file("made")));
    assert(!(await call("bash", { command: "touch made" })).isError);
    assert(fs.existsSync(file("made")));
  });
}
