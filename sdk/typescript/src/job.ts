import type { Connection } from "./connection.js";
import { base64 } from "./framing.js";
import type { Polled, Report } from "./protocol.js";

const POLL_MS = 60_000;

/** A command in the background. */
export class Job {
  readonly #connection: Connection;

  constructor(
    connection: Connection,
    readonly id: string,
  ) {
    this.#connection = connection;
  }

  /** The output since the last poll. With none yet, waits up to `wait_ms` for some. */
  poll(wait_ms = 0): Promise<Polled> {
    return this.#connection.request("job.poll", { job: this.id, wait_ms });
  }

  /** Polls until it has ended. */
  async wait(): Promise<Report> {
    for (;;) {
      const { report } = await this.poll(POLL_MS);
      if (report) return report;
    }
  }

  /** Writes to its stdin or its pty, and with `close` then ends its input. */
  async write(data: string | Uint8Array, { close = false } = {}): Promise<void> {
    const params = { job: this.id, data: base64(data), close };
    await this.#connection.request("job.write", { ...params, encoding: "base64" });
  }

  /** Changes the size of its pty. */
  async resize(rows: number, columns: number): Promise<void> {
    await this.#connection.request("job.resize", { job: this.id, rows, columns });
  }

  /** Sends each of its processes a signal: a name such as `INT`, or a number. */
  async signal(signal: string | number): Promise<void> {
    await this.#connection.request("job.signal", { job: this.id, signal });
  }

  /** Ends its whole process tree. The report keeps the output so far. */
  async stop(): Promise<Report> {
    await this.#connection.request("job.stop", { job: this.id });
    return this.wait();
  }
}
