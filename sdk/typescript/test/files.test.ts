import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { Readable } from "node:stream";
import { test } from "node:test";

import { unpack } from "../src/archives.js";
import { BLOCK, header } from "../src/tar.js";
import { project } from "./fixture.js";

test("files are found, read by lines, patched, moved and removed", async (t) => {
  const { open, workspace } = project(t);
  const session = await open();
  await session.write("src/a", "one\ntwo\n", { mode: 0o755 });
  assert.equal((await session.stat("src/a")).mode, 0o755);
  assert.deepEqual((await session.readLines("src/a", { offset: 1 })).lines, ["two"]);
  assert.equal((await session.search("^T", { ignore_case: true })).matches[0]?.line, 2);
  assert.deepEqual((await session.glob("a", { path: "src" })).paths, ["src/a"]);
  await session.patch("--- a/src/a\n+++ b/src/a\n@@ -1,2 +1,2 @@\n-one\n+uno\n two\n");
  await session.mkdir("lib/empty");
  await session.move("src/a", "lib/b");
  assert.equal(fs.readFileSync(`${workspace}/lib/b`, "utf8"), "uno\ntwo\n");
  await session.remove("lib", { recursive: true });
  assert(!fs.existsSync(`${workspace}/lib`));
});

test("a folder goes in, and out without secrets or outward links", async (t) => {
  const { home, open } = project(t);
  const [session, long, large] = [await open(), "é".repeat(90), randomBytes(4_200_000)];
  fs.mkdirSync(`${home}/source/empty`, { recursive: true });
  fs.writeFileSync(`${home}/source/${long}`, "#!/bin/sh\necho ran\n", { mode: 0o755 });
  fs.writeFileSync(`${home}/source/large`, large);
  fs.symlinkSync(long, `${home}/source/link`);
  await session.upload("in", `${home}/source`);
  assert.equal((await session.exec("in/link; ln -s /etc in/out")).stdout.text, "ran\n");

  const copy = `${home}/copy`;
  assert.deepEqual(await session.download(".", copy, { exclude: [".git"] }), [".env", "in/out"]);
  assert.deepEqual(fs.readdirSync(`${copy}/in`).sort(), ["empty", "large", "link", long]);
  assert(fs.statSync(`${copy}/in/link`).mode & 0o100);
  assert(fs.readFileSync(`${copy}/in/large`).equals(large));
  await assert.rejects(session.download(".", copy), { code: "conflict" });

  await session.upload("bytes", Buffer.from("abc"));
  await session.download("bytes", fs.createWriteStream(`${home}/bytes`));
  assert.equal(fs.readFileSync(`${home}/bytes`, "utf8"), "abc");
});

test("an archive cannot write or lead out of its folder", async (t) => {
  const { home } = project(t);
  const into = (folder: string, entries: Record<string, string>) => {
    const heads = Object.entries(entries).map(([path, target]) =>
      header({
        kind: target ? "symlink" : "file",
        path,
        target,
        mode: 0o644,
        size: 0,
        modifiedS: 0,
      }),
    );
    return unpack(Readable.from([...heads, Buffer.alloc(BLOCK)]), `${home}/${folder}`);
  };
  assert.deepEqual(await into("a", { up: "here/..", here: "." }), ["up"]);
  await assert.rejects(into("b", { "../planted": "" }), /outside/);
  await assert.rejects(into("c", { up: "..", "up/planted": "" }), { code: "EEXIST" });
  assert(!fs.existsSync(`${home}/planted`));
});
