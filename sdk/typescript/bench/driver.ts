/** This SDK's driver for `bench/run`. It answers each action on stdin with the ms that it took. */

import assert from "node:assert";
import { execFile } from "node:child_process";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

import { Client } from "../src/index.js";

const spawn = promisify(execFile);
await using client = new Client();
const session = await client.open({ approval: "allow" });
for await (const action of createInterface(process.stdin)) {
  const start = performance.now();
  if (action === "bare") await spawn("/bin/sh", ["-c", "true"]);
  else assert.equal((await session.exec(["/bin/sh", "-c", "true"])).exit_code, 0);
  console.log(performance.now() - start);
}
