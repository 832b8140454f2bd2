import type { Denial, ErrorCode } from "./protocol.js";

/** A refusal or a failure. A command that fails gives a report instead. */
export class StockadeError extends Error {
  override name = "StockadeError";

  constructor(
    /** Stable. */
    readonly code: ErrorCode,
    message: string,
    /** What a file tool was refused, with its grant. */
    readonly denial?: Denial,
  ) {
    super(message);
  }
}

/** The server could not start, has ended or was closed. */
export class Disconnected extends StockadeError {
  override name = "Disconnected";

  constructor(message: string) {
    super("closed", message);
  }
}

/** The far side chose this text, and it may be bound for a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16) ?? ""}}`);
}
