import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

import { Client, type ClientOptions, type OpenOptions } from "../src/index.js";

/** From this file as it is compiled, under build/. */
export const ROOT = fileURLToPath(new URL("../../../../", import.meta.url));
process.env.STOCKADE_BINARY ??= `${ROOT}target/debug/stockade`;

/** A client with a home folder of its own, and in it a repository with a secret. */
export function project(test: TestContext, options: ClientOptions = {}) {
  const home = mkdtempSync("/var/tmp/stockade-sdk-");
  const [workspace, env] = [`${home}/app`, { HOME: home, PATH: "/usr/bin:/bin" }];
  execFileSync("git", ["init", "-q", workspace], { env });
  writeFileSync(`${workspace}/.env`, "KEY=hidden\n");
  const client = new Client({ ...options, env });
  test.after(async () => {
    await client.close();
    rmSync(home, { recursive: true });
  });
  const open = (more: OpenOptions = {}) => client.open({ workspace, approval: "allow", ...more });
  return { client, env, home, open, workspace };
}
