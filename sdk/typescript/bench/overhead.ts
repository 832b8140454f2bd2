/** Prints, as JSON, the ms that each run of `true` took through the SDK and over bare pipes. */

import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

import { binary, Client } from "../src/index.js";

const [runs, pauseMs] = process.argv.slice(2).map(Number) as [number, number];

const server = spawn(binary(), ["serve"]);
let onResponse: (result: { session: string }) => void;
let unread = "";
server.stdout.setEncoding("utf8").on("data", (chunk: string) => {
  const lines = (unread + chunk).split("\n");
  unread = lines.pop() ?? "";
  const response = lines.find((line) => line.startsWith('{"jsonrpc":"2.0","id"'));
  if (response) onResponse((JSON.parse(response) as { result: { session: string } }).result);
});
const bare = (method: string, params: object) =>
  new Promise<{ session: string }>((resolve) => {
    onResponse = resolve;
    server.stdin.write(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) + "\n");
  });

const { session } = await bare("session.open", { approval: "allow" });
await using client = new Client();
const ours = await client.open({ approval: "allow" });
const times = { serve: [] as number[], TypeScript: [] as number[] };
for (let run = 0; run < runs; run++) {
  for (const [kept, call] of [
    [times.serve, () => bare("exec", { session, argv: ["true"] })],
    [times.TypeScript, () => ours.exec(["true"])],
  ] as const) {
    await sleep(pauseMs);
    const start = performance.now();
    await call();
    kept.push(performance.now() - start);
  }
}
server.stdin.end();
console.log(JSON.stringify(times));
