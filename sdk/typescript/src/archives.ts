/** A folder of this machine as a stream of tar, and back. */

import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, isAbsolute, join, relative, sep } from "node:path";

import { StockadeError } from "./errors.js";
import { BLOCK, header, padding, Reader } from "./tar.js";
import { isWindows, localName } from "./wsl.js";

/** Leaves out special files. */
export async function* pack(folder: string): AsyncGenerator<Buffer> {
  yield* entries(folder, "");
  yield Buffer.alloc(2 * BLOCK);
}

async function* entries(folder: string, prefix: string): AsyncGenerator<Buffer> {
  for (const name of (await fs.readdir(folder)).sort()) {
    const [local, path] = [join(folder, name), prefix + name];
    const status = await fs.lstat(local);
    // Windows says that anyone may write a file, and that nobody may enter a folder.
    const usual = status.isDirectory() ? 0o755 : status.mode & 0o644;
    const mode = isWindows() ? usual : status.mode & 0o777;
    const entry = { path, mode, target: "", size: 0, modifiedS: status.mtimeMs / 1000 };
    if (status.isDirectory()) {
      yield header({ ...entry, kind: "folder" });
      yield* entries(local, `${path}/`);
    } else if (status.isSymbolicLink()) {
      const target = (await fs.readlink(local)).replaceAll(sep, "/");
      yield header({ ...entry, kind: "symlink", target });
    } else if (status.isFile()) {
      yield header({ ...entry, kind: "file", size: status.size });
      let bytes = 0;
      for await (const piece of createReadStream(local) as AsyncIterable<Buffer>) {
        bytes += piece.length;
        yield piece;
      }
      if (bytes !== status.size) {
        throw new StockadeError("conflict", `${local} changed while it was read`);
      }
      yield padding(bytes);
    }
  }
}

/**
 * Fills an empty folder, and gives the symlinks that were left out.
 *
 * A command chose the content. Symlinks are made last, so that nothing is written through one.
 */
export async function unpack(pieces: AsyncIterable<Buffer>, into: string): Promise<string[]> {
  await fs.mkdir(into, { recursive: true });
  const [folder, reader] = [await fs.realpath(into), new Reader(pieces)];
  const isOutside = (path: string) => {
    const way = relative(folder, path);
    return way.split(sep)[0] === ".." || isAbsolute(way);
  };
  const links = new Map<string, string>();
  for (let entry; (entry = await reader.entry());) {
    const path = join(folder, localName(entry.path));
    if (isOutside(path)) {
      const name = JSON.stringify(entry.path);
      throw new StockadeError("io", `the archive has ${name}, which lies outside it`);
    }
    await fs.mkdir(entry.kind === "folder" ? path : dirname(path), { recursive: true });
    if (entry.kind === "symlink") {
      links.set(path, entry.target);
    } else if (entry.kind === "file") {
      await fs.writeFile(path, reader.content(entry.size), {
        flag: "wx",
        mode: entry.mode & 0o755,
      });
      await fs.utimes(path, entry.modifiedS, entry.modifiedS);
    }
  }
  // A symlink takes a privilege there, and its text has another meaning.
  if (isWindows()) return [...links.keys()].map((path) => relative(folder, path));
  for (const [path, target] of links) await fs.symlink(target, path);
  // One can lead through another, so they are judged once all are there. One that leads nowhere
  // could come to lead anywhere.
  const outward = [];
  for (const path of links.keys()) {
    if (await fs.realpath(path).then(isOutside, () => true)) outward.push(path);
  }
  for (const path of outward) await fs.unlink(path);
  return outward.map((path) => relative(folder, path));
}
