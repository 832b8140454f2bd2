// Edits a file under Vite's dev server, and waits for it to notice.

import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { build, createServer } from "vite";

const check = (name, holds) => console.log(holds ? "ok" : "not ok", name);
mkdirSync("app", { recursive: true });
writeFileSync("app/index.html", `<script type="module" src="/main.ts"></script>`);
writeFileSync("app/main.ts", "console.log(0 as number)");

const server = await createServer({ root: "app", logLevel: "error", server: { port: 0 } });
await server.listen();
const source = async () => (await fetch(`${server.resolvedUrls.local[0]}main.ts`)).text();
check("serves", (await source()).includes("log(0)"));
for (let edit = 1; edit <= 5; edit++) {
  // The watcher passes over changes that follow one another at once.
  await new Promise((resolve) => setTimeout(resolve, 200));
  const noticed = once(server.watcher, "change");
  writeFileSync("app/main.ts", `console.log(${edit} as number)`);
  await noticed;
  await new Promise((resolve) => setTimeout(resolve, 20));
  check(`edit ${edit}`, (await source()).includes(`log(${edit})`));
}
await server.close();
check("builds", (await build({ root: "app", logLevel: "error" })).output.length === 2);
