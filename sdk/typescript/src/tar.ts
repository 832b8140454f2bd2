/** The part of the tar format that files, folders and symlinks need. */

import { StockadeError } from "./errors.js";

export const BLOCK = 512;
const KINDS = { file: "0", symlink: "2", folder: "5" } as const;
/** A longer name is damage. */
const MAX_EXTENSION_BYTES = 1 << 20;

export interface Entry {
  kind: keyof typeof KINDS;
  path: string;
  /** Empty unless it is a symlink. */
  target: string;
  mode: number;
  size: number;
  modifiedS: number;
}

/** What fills the last block of this much content. */
export function padding(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}

/** The names and the size go in a pax extension, where any length fits. */
export function header({ kind, path, target, mode, size, modifiedS }: Entry): Buffer {
  const fields = Object.entries({ path, linkpath: target, size: String(size) });
  const records = fields.filter(([, value]) => value).map(([key, value]) => record(key, value));
  const extension = Buffer.from(records.join(""));
  return Buffer.concat([
    block("x", 0, extension.length, 0),
    extension,
    padding(extension.length),
    block(KINDS[kind], mode, size, modifiedS),
  ]);
}

/** It starts with its own length, digits included. */
function record(key: string, value: string): string {
  const rest = ` ${key}=${value}\n`;
  const bytes = Buffer.byteLength(rest);
  return `${bytes + String(bytes + String(bytes).length).length}${rest}`;
}

function block(type: string, mode: number, size: number, modifiedS: number): Buffer {
  const bytes = Buffer.alloc(BLOCK);
  const octal = (at: number, digits: number, value: number) => {
    const fitting = Math.min(Math.max(Math.floor(value), 0), 8 ** digits - 1);
    bytes.write(fitting.toString(8).padStart(digits, "0"), at);
  };
  bytes.write("entry");
  octal(100, 7, mode);
  octal(108, 7, 0);
  octal(116, 7, 0);
  octal(124, 11, size);
  octal(136, 11, modifiedS);
  bytes.write(`        ${type}`, 148);
  bytes.write("ustar\u000000", 257);
  const checksum = bytes.reduce((sum, byte) => sum + byte, 0);
  octal(148, 7, checksum);
  return bytes;
}

/** Takes exact amounts from a stream of pieces. */
export class Reader {
  readonly #pieces: AsyncIterator<Buffer>;
  #piece: Buffer = Buffer.alloc(0);

  constructor(pieces: AsyncIterable<Buffer>) {
    this.#pieces = pieces[Symbol.asyncIterator]();
  }

  /** The next entry, whose content must be taken before the one after it. */
  async entry(): Promise<Entry | undefined> {
    const extended = new Map<string, string>();
    for (;;) {
      const head = await this.#whole(BLOCK);
      if (head.every((byte) => byte === 0)) return undefined;
      const [type, size] = [text(head, 156, 1) || "0", number(head, 124, 12)];
      if (["x", "L", "K"].includes(type) && size <= MAX_EXTENSION_BYTES) {
        const content = await this.#whole(size);
        if (type === "x") readRecords(content, extended);
        else extended.set(type === "L" ? "path" : "linkpath", text(content, 0, size));
        continue;
      }
      const kind = (Object.keys(KINDS) as Entry["kind"][]).find((kind) => KINDS[kind] === type);
      if (!kind) throw damaged();
      const prefix = text(head, 257, 6) === "ustar" ? text(head, 345, 155) : "";
      return {
        kind,
        path: extended.get("path") ?? (prefix && `${prefix}/`) + text(head, 0, 100),
        target: extended.get("linkpath") ?? text(head, 157, 100),
        mode: number(head, 100, 8),
        size: Number(extended.get("size") ?? size),
        modifiedS: number(head, 136, 12),
      };
    }
  }

  /** This much content, without the padding after it. */
  async *content(size: number): AsyncGenerator<Buffer> {
    for (let left = size + padding(size).length, wanted = size; left > 0;) {
      if (this.#piece.length === 0) {
        const next = await this.#pieces.next();
        if (next.done) throw damaged();
        this.#piece = next.value;
      }
      const part = this.#piece.subarray(0, left);
      this.#piece = this.#piece.subarray(part.length);
      if (wanted > 0) yield part.subarray(0, wanted);
      [left, wanted] = [left - part.length, wanted - part.length];
    }
  }

  async #whole(size: number): Promise<Buffer> {
    const parts = [];
    for await (const part of this.content(size)) parts.push(part);
    return Buffer.concat(parts);
  }
}

function readRecords(content: Buffer, fields: Map<string, string>): void {
  for (let rest = content; rest.length > 0;) {
    const length = parseInt(rest.toString("latin1", 0, 20));
    const [, key, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(rest.toString("utf8", 0, length)) ?? [];
    if (key === undefined || value === undefined) throw damaged();
    fields.set(key, value);
    rest = rest.subarray(length);
  }
}

function text(bytes: Buffer, at: number, length: number): string {
  return bytes.toString("utf8", at, at + length).replace(/\0.*/s, "");
}

/** In octal, or after a byte with its top bit set, in binary. */
function number(bytes: Buffer, at: number, length: number): number {
  if (bytes.readUInt8(at) < 0x80) return parseInt(text(bytes, at, length), 8) || 0;
  return bytes.subarray(at + 1, at + length).reduce((value, byte) => value * 256 + byte, 0);
}

function damaged(): StockadeError {
  return new StockadeError("io", "the server's archive is damaged");
}
