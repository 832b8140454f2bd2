import { Disconnected, printable, StockadeError } from "./errors.js";
import { Exchange, type Hooks, type Listener, type Notify } from "./exchange.js";
import { encode } from "./framing.js";
import type { ApprovalRequested, Failure, Methods, SessionEvent } from "./protocol.js";
import { Questions } from "./questions.js";
import { Server, type ServerOptions } from "./server.js";

type Message =
  | { method: "event"; params: SessionEvent & { cause?: number } }
  | { method: "approval.requested"; params: ApprovalRequested & { cause?: number } }
  | { method: "approval.resolved"; params: { request: string; cause?: number } }
  | { method?: undefined; id?: number | null; result?: object; error?: Failure };

interface Waiting {
  exchange: Exchange;
  resolve: (result: object) => void;
  reject: (error: StockadeError) => void;
}

/** Routes each message of the server to the request that it belongs to. */
export class Connection {
  /** By session. */
  readonly listeners = new Map<string, Listener>();
  readonly questions = new Questions((method, params) => this.#notify(method, params));
  readonly #server: Server;
  readonly #waiting = new Map<number | undefined, Waiting>();
  #sent = 0;
  #ending?: string;

  constructor(options: ServerOptions) {
    this.#server = new Server(options, (line) => this.#read(line));
    this.#server.hold(false);
    const { linkTimeoutMs } = this.#server;
    if (linkTimeoutMs) this.#notify("keepalive", { timeout_ms: Math.round(linkTimeoutMs) });
    void this.#server.ended.then((how) => this.#end(`lost the connection to Stockade: ${how}`));
  }

  async request<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
    hooks: Hooks = {},
  ): Promise<Methods[M]["result"]> {
    hooks.signal?.throwIfAborted();
    if (this.#ending !== undefined) throw new Disconnected(this.#ending);
    const [id, exchange] = [++this.#sent, new Exchange(hooks, this.#notify)];
    this.#server.send(encode(id, method, params));
    this.#server.hold(true);
    const response = new Promise<object>((resolve, reject) => {
      this.#waiting.set(id, { exchange, resolve, reject });
    });
    return exchange.outcome(response as Promise<Methods[M]["result"]>);
  }

  async close(): Promise<void> {
    this.#end("the client is closed");
    await this.#server.ended;
  }

  readonly #notify: Notify = (method, params) =>
    this.#server.send(encode(undefined, method, params));

  #read(line: string): void {
    if (this.#ending !== undefined) return;
    const unexpected = (advice: string) => {
      const start = printable(line.slice(0, 200).trimEnd());
      this.#end(`expected a message from \`stockade serve\`, and got "${start}"; ${advice}`);
    };
    try {
      const message = JSON.parse(line) as Message;
      if (message.method === undefined || !Object.hasOwn(message, "id")) this.#route(message);
      else unexpected("the transport echoes, so give it no terminal");
    } catch {
      unexpected("nothing else may print to the transport's stdout");
    }
  }

  #route(message: Message): void {
    if (message.method === undefined) {
      const { id, result = {}, error } = message;
      if (typeof id !== "number") throw new TypeError("no request can be told of this");
      const waiting = this.#waiting.get(id);
      if (error) {
        const { code, denial } = error.data;
        waiting?.reject(new StockadeError(code, printable(error.message), denial ?? undefined));
      } else {
        waiting?.resolve(result);
      }
      this.#waiting.delete(id);
      this.#server.hold(this.#waiting.size > 0);
      return;
    }
    const exchange = this.#waiting.get(message.params.cause)?.exchange;
    switch (message.method) {
      case "event": {
        // Apart from the reading, so that what it throws is an ordinary uncaught error.
        const listener = this.listeners.get(message.params.session);
        if (listener) queueMicrotask(() => listener(message.params));
        exchange?.happened(message.params);
        break;
      }
      case "approval.requested":
        void (message.params.denial ? this.questions : exchange)?.asked(message.params);
        break;
      case "approval.resolved":
        exchange?.settled();
        this.questions.settled(message.params.request);
    }
  }

  #end(reason: string): void {
    if (this.#ending !== undefined) return;
    this.#ending = reason;
    for (const { reject } of this.#waiting.values()) reject(new Disconnected(reason));
    this.#waiting.clear();
    this.questions.end();
    this.#server.hold(true);
    this.#server.stop();
  }
}
