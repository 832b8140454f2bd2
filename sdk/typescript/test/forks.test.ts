import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { project } from "./fixture.js";

test("forks of a prepared fork work side by side, and one is applied", async (t) => {
  const { client, open, workspace } = project(t);
  const note = `${workspace}/note`;
  writeFileSync(note, "real\n");
  await client.createFork("base", { workspace });
  writeFileSync(note, "edited\n");
  const attempt = async (fork: string) => {
    const session = await open({ fork, fork_from: "base" });
    const report = await session.exec(`echo ${fork} >>note; cat note`);
    await session.close();
    return [session.fork?.name, report.stdout.text];
  };
  assert.deepEqual(await Promise.all(["a", "b"].map(attempt)), [
    ["a", "real\na\n"],
    ["b", "real\nb\n"],
  ]);

  assert.match((await client.diffFork("a", { workspace })).diff, /^\+a$/m);
  await assert.rejects(client.applyFork("a", { workspace }), { code: "conflict" });
  writeFileSync(note, "real\n");
  await client.applyFork("a", { workspace });
  assert.equal(readFileSync(note, "utf8"), "real\na\n");

  await client.dropFork("a", { workspace });
  await assert.rejects(client.dropFork("b", { workspace }), { code: "conflict" });
  await client.dropFork("b", { workspace, force: true });
  const names = (await client.forks({ workspace })).map((it) => it.name);
  assert.deepEqual(names, ["base"]);
});
