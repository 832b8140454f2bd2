import { StockadeError } from "./errors.js";
import { LIMITS } from "./protocol.js";

/**
 * A request as a line. Without an id, the server does not respond.
 *
 * The server can't say which request an unreadable line was, so none is sent.
 */
export function encode(id: number | undefined, method: string, params: object): string {
  const invalid = (cause: string) =>
    new StockadeError("invalid_input", `cannot send ${method}: ${cause}`);
  const limit = (size: number, unit: "depth" | "values") => {
    const most = LIMITS[`message_${unit}`];
    if (size > most) {
      throw new StockadeError("too_large", `cannot send ${method}: over ${most} in ${unit}`);
    }
  };
  let values = 0;
  const check = (value: unknown, depth: number): void => {
    limit(++values, "values");
    if (typeof value === "string" && !value.isWellFormed()) {
      throw invalid("a string has half of a surrogate pair");
    } else if (typeof value === "number" && !Number.isFinite(value)) {
      throw invalid(`${value} is not a number in JSON`);
    } else if (typeof value === "object" && value !== null) {
      limit(depth, "depth");
      values++;
      for (const item of Array.isArray(value) ? value : Object.entries(value).flat()) {
        check(item, depth + 1);
      }
    }
  };
  const message = { jsonrpc: "2.0", id, method, params };
  check(message, 1);
  const line = JSON.stringify(message) + "\n";
  if (Buffer.byteLength(line) > LIMITS.message_bytes) {
    const [most, file] = [LIMITS.message_bytes >> 20, LIMITS.write_bytes >> 20];
    const advice = `one write takes at most ${file} MiB, so upload a larger file`;
    throw new StockadeError(
      "too_large",
      `cannot send ${method}: it is over ${most} MiB; ${advice}`,
    );
  }
  return line;
}

/** Always base64, whose size is known, where JSON's escapes can take six bytes for one. */
export function base64(content: string | Uint8Array): string {
  return Buffer.from(content).toString("base64");
}
