import { spawn } from "node:child_process";
import { Socket } from "node:net";
import { fileURLToPath } from "node:url";

import { printable } from "./errors.js";
import { environment, isWindows, wslCommand } from "./wsl.js";

/** The server gives its commands a second to end, and then saves what they changed. */
const EXIT_TIMEOUT_MS = 10_000;
/** A transport's own children can hold its pipes open after it has exited. */
const PIPE_TIMEOUT_MS = 1000;
const KEPT_STDERR = 4096;
const MAX_LINE = 256 << 20;
const LINK_TIMEOUT_MS = 60_000;
/** The longest delay that a timer takes. */
const MAX_TIMER_MS = 2 ** 31 - 1;
/** Silence is counted in intervals, so that a loop which was blocked doesn't blame its peer. */
const KEEPALIVE_INTERVALS = 4;
/** What a shell exits with when it finds no such program. */
const NOT_FOUND = 127;

export interface ServerOptions {
  /** Any command line that carries the server's stdio: `["ssh", "host", "stockade", "serve"]`. */
  command?: readonly string[];
  /** Added to the command line. */
  options?: readonly string[];
  /** Replaces its environment. */
  env?: Record<string, string | undefined>;
  /**
   * Both sides give up a link that carries nothing for this long: 60 s by default, if there is a
   * `command`. An idle link is kept alive, unless the event loop is blocked for as long.
   */
  linkTimeoutMs?: number;
}

/** The path of the `stockade` program: $STOCKADE_BINARY, or else the one in this package. */
export function binary(): string {
  return process.env.STOCKADE_BINARY || fileURLToPath(new URL("../bin/stockade", import.meta.url));
}

/** The process that carries `stockade serve`'s stdio. */
export class Server {
  /** Says how it ended, after its last line. */
  readonly ended: Promise<string>;
  readonly linkTimeoutMs?: number;
  readonly #child;
  readonly #beating?: NodeJS.Timeout;

  constructor(settings: ServerOptions, onLine: (line: string) => void) {
    const { command, options = [], env, linkTimeoutMs = command && LINK_TIMEOUT_MS } = settings;
    if (linkTimeoutMs !== undefined && !(linkTimeoutMs >= 100 && linkTimeoutMs <= MAX_TIMER_MS)) {
      throw new RangeError(`\`linkTimeoutMs\` must be from 100 to ${MAX_TIMER_MS}`);
    }
    this.linkTimeoutMs = linkTimeoutMs;
    const local = () => (isWindows() ? wslCommand(options.length > 0) : [binary(), "serve"]);
    const [program, ...args] = [...(command ?? local()), ...options];
    if (!program || typeof command === "string" || typeof options === "string") {
      throw new TypeError("`command` and `options` are arrays of words");
    }
    // Ctrl-C is for the caller to handle. Only a transport such as ssh may need the terminal.
    const apart = isWindows() ? { windowsHide: !command } : { detached: !command };
    const child = (this.#child = spawn(program, args, {
      env: environment(program, env),
      ...apart,
    }));
    let [partial, said, silentIntervals] = ["", "", 0];
    let fault: string | undefined;
    const lastWords = () => said.trim() && `: ${printable(said.trim().replace(/\s+/g, " "))}`;
    const giveUp = (cause: string) => {
      fault ??= cause;
      child.stdout.destroy();
      child.kill("SIGKILL");
    };
    if (linkTimeoutMs !== undefined) {
      this.#beating = setInterval(() => {
        this.send("\n");
        if (++silentIntervals <= KEEPALIVE_INTERVALS) return;
        giveUp(`nothing has come through ${program} for ${linkTimeoutMs} ms${lastWords()}`);
      }, linkTimeoutMs / KEEPALIVE_INTERVALS).unref();
    }
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      // Any byte counts, so a long message on a slow link is no hang.
      silentIntervals = 0;
      const lines = chunk.split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      lines.filter((line) => line.trim()).forEach(onLine);
      if (partial.length > MAX_LINE) giveUp(`it sent a line of over ${MAX_LINE} characters`);
    });
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      said = (said + chunk).slice(-KEPT_STDERR);
    });
    // A server that has gone is noticed where its output ends.
    child.stdin.on("error", () => undefined);
    child.stdout.on("end", () => this.stop());
    child.on("exit", () => {
      const release = () => [child.stdout.destroy(), child.stderr.destroy()];
      setTimeout(release, PIPE_TIMEOUT_MS).unref();
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (cause) => resolve(`cannot start ${program}: ${cause.message}`));
      child.on("close", (status, signal) => {
        const how = signal ? `was killed by ${signal}` : `exited with status ${String(status)}`;
        const advice =
          status === NOT_FOUND ? "; install stockade there, or give its full path" : "";
        resolve(fault ?? `${program} ${how}${lastWords()}${advice}`);
      });
    });
  }

  send(line: string): void {
    this.#child.stdin.write(line);
  }

  /** Whether it keeps Node running. When Node exits, its input ends, and so does it. */
  hold(isHeld: boolean): void {
    const child = this.#child;
    for (const handle of [child, ...child.stdio.filter((it) => it instanceof Socket)]) {
      handle[isHeld ? "ref" : "unref"]();
    }
  }

  /** Ends its input, upon which it ends every command and exits. */
  stop(): void {
    clearInterval(this.#beating);
    this.#child.stdin.end();
    setTimeout(() => this.#child.kill("SIGKILL"), EXIT_TIMEOUT_MS).unref();
  }
}
