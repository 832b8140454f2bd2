/** Files and folders of any size, in and out of a session, a piece at a time. */

import { createReadStream, existsSync } from "node:fs";
import * as fs from "node:fs/promises";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";

import { pack, unpack } from "./archives.js";
import { StockadeError } from "./errors.js";
import type { Abortable } from "./exchange.js";
import { base64 } from "./framing.js";
import type * as p from "./protocol.js";

const PIECE_BYTES = 4 << 20;

/** A file or a folder of this machine, or bytes. */
export type Source = string | Uint8Array | AsyncIterable<Uint8Array>;
/** A path on this machine, or a stream, which is ended. */
export type Sink = string | Writable;
export type UploadOptions = Abortable & Pick<p.UploadParams, "archive" | "mode">;
export type DownloadOptions = Abortable & Pick<p.DownloadParams, "archive" | "exclude">;

/** Makes a request in the session. */
type Call = <M extends keyof p.Methods>(
  method: M,
  params: Omit<p.Methods[M]["params"], "session"> & Abortable,
) => Promise<p.Methods[M]["result"]>;

export async function upload(
  call: Call,
  path: string,
  source: Source,
  { archive, mode, signal }: UploadOptions,
): Promise<p.Uploaded> {
  if (typeof source === "string") {
    const status = await fs.stat(source);
    if (status.isDirectory()) archive = true;
    else if (!archive && status.mode & 0o100) mode ??= status.mode & 0o777;
    source = status.isDirectory() ? pack(source) : createReadStream(source);
  }
  const { transfer } = await call("transfer.write", { data: "" });
  try {
    for await (const piece of pieces(source instanceof Uint8Array ? [source] : source)) {
      await call("transfer.write", { transfer, data: base64(piece), signal });
    }
    return await call("fs.upload", { path, transfer, archive, mode, signal });
  } catch (error) {
    await Promise.allSettled([call("transfer.close", { transfer })]);
    throw error;
  }
}

/** Joins small parts, and splits large ones. */
async function* pieces(
  parts: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  let [waiting, bytes] = [[] as Uint8Array[], 0];
  for await (const part of parts) {
    for (let at = 0; at < part.length; at += PIECE_BYTES) {
      const slice = part.subarray(at, at + PIECE_BYTES);
      waiting.push(slice);
      bytes += slice.length;
      if (bytes < PIECE_BYTES) continue;
      yield Buffer.concat(waiting);
      [waiting, bytes] = [[], 0];
    }
  }
  if (bytes > 0) yield Buffer.concat(waiting);
}

export async function download(
  call: Call,
  path: string,
  sink: Sink,
  { archive, exclude, signal }: DownloadOptions,
): Promise<string[]> {
  const unpacks =
    typeof sink === "string" && !archive && (await call("fs.stat", { path })).kind === "folder";
  if (unpacks && existsSync(sink) && (await fs.readdir(sink)).length > 0) {
    throw new StockadeError("conflict", `cannot download into ${sink}: it is not an empty folder`);
  }
  const params = { path, exclude, archive: unpacks || archive };
  const { transfer, skipped } = await call("fs.download", params);
  async function* received(): AsyncGenerator<Buffer> {
    for (let offset: number | null = 0; offset !== null;) {
      const chunk: p.Chunk = await call("transfer.read", { transfer, offset, signal });
      yield Buffer.from(chunk.content, "base64");
      offset = chunk.next_offset;
    }
  }
  try {
    if (unpacks) return [...skipped, ...(await unpack(received(), sink))];
    await (typeof sink === "string" ? fs.writeFile(sink, received()) : pipeline(received, sink));
    return skipped;
  } finally {
    await Promise.allSettled([call("transfer.close", { transfer })]);
  }
}
