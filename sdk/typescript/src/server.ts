import { spawn } from "node:child_process";
import { Socket } from "node:net";
import { fileURLToPath } from "node:url";

/** The server gives its commands a second to end, and then saves what they changed. */
const EXIT_PATIENCE_MS = 10_000;
/** A carrier's own children can hold its pipes open after it has exited. */
const PIPE_PATIENCE_MS = 1000;
const KEPT_STDERR = 4096;

export interface ServerOptions {
  /** Any command line that carries the server's stdio: `["ssh", "host", "stockade", "serve"]`. */
  command?: readonly string[];
  /** Added to the command line. */
  options?: readonly string[];
  /** Replaces its environment. */
  env?: Record<string, string | undefined>;
}

/** The path of the `stockade` program: $STOCKADE_BINARY, or else the one in this package. */
export function binary(): string {
  return process.env.STOCKADE_BINARY || fileURLToPath(new URL("../bin/stockade", import.meta.url));
}

/** The process that carries `stockade serve`'s stdio. */
export class Server {
  /** Says how it ended, after its last line. */
  readonly ended: Promise<string>;
  readonly #child;

  constructor({ command, options = [], env }: ServerOptions, onLine: (line: string) => void) {
    const [program, ...args] = [...(command ?? [binary(), "serve"]), ...options];
    if (!program || typeof command === "string" || typeof options === "string") {
      throw new TypeError("`command` and `options` are arrays of words");
    }
    // Ctrl-C is for the caller to handle. Only a carrier such as ssh may need the terminal.
    const child = (this.#child = spawn(program, args, { env, detached: !command }));
    let [partial, said] = ["", ""];
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      lines.forEach(onLine);
    });
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      said = (said + chunk).slice(-KEPT_STDERR);
    });
    // A server that has gone is noticed where its output ends.
    child.stdin.on("error", () => undefined);
    child.stdout.on("end", () => this.stop());
    child.on("exit", () => {
      const release = () => [child.stdout.destroy(), child.stderr.destroy()];
      setTimeout(release, PIPE_PATIENCE_MS).unref();
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (cause) => resolve(`cannot start ${program}: ${cause.message}`));
      child.on("close", (status, signal) => {
        const how = signal ? `was killed by ${signal}` : `exited with status ${String(status)}`;
        resolve(`${program} ${how}${said.trim() && `: ${said.trim()}`}`);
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
    this.#child.stdin.end();
    setTimeout(() => this.#child.kill("SIGKILL"), EXIT_PATIENCE_MS).unref();
  }
}
