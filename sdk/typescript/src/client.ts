/// <reference lib="esnext.disposable" preserve="true" />

import { audit, type AuditOptions } from "./audit.js";
import { Connection } from "./connection.js";
import { StockadeError } from "./errors.js";
import type { Approver, Listener } from "./exchange.js";
import type * as p from "./protocol.js";
import { PROTOCOL } from "./protocol.js";
import type { ServerOptions } from "./server.js";
import { Session } from "./session.js";

export type ClientOptions = ServerOptions;

export interface OpenOptions extends p.OpenParams {
  /**
   * Without one, a call that needs approval waits for `stockade approve`. With `ask` or `listen` it
   * also gets the questions about refusals, which have a `denial`.
   */
  approver?: Approver;
  /** Hears every command and job of the session. */
  onEvent?: Listener;
}

/** One `stockade serve`, which holds any number of sessions. When idle, it lets Node exit. */
export class Client {
  readonly #connection: Connection;
  #hello?: Promise<p.Hello>;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** The server's version, limits and isolation. */
  async hello(): Promise<p.Hello> {
    const hello = await (this.#hello ??= this.#connection.request("hello", {}));
    if (hello.protocol !== PROTOCOL) {
      const theirs = `Stockade ${hello.version} speaks protocol ${hello.protocol}`;
      const advice = "install matching versions";
      throw new StockadeError("invalid_input", `${theirs}, this SDK ${PROTOCOL}; ${advice}`);
    }
    return hello;
  }

  /** Opens a session, or resumes the one with this `id`. */
  async open({ approver, onEvent, ...params }: OpenOptions = {}): Promise<Session> {
    await this.hello();
    const state = await this.#connection.request("session.open", params);
    const { session, workspace, workspace_at, fork } = state;
    if (onEvent) this.#connection.listeners.set(session, onEvent);
    if (approver) this.#connection.questions.approvers.set(session, approver);
    return new Session(this.#connection, session, workspace, workspace_at, fork, approver);
  }

  /** The audit trail of a workspace, or of one of its sessions, oldest first. */
  audit(options: AuditOptions = {}): Promise<p.AuditEntry[]> {
    return audit(this.#connection, options);
  }

  /** Makes a fork now, of the real tree or of another fork. It fails if the name is taken. */
  createFork(name: string, options: Omit<p.ForkCreateParams, "name"> = {}): Promise<p.Fork> {
    return this.#connection.request("fork.create", { ...options, name });
  }

  /** A workspace's forks, by name. */
  async forks(options: p.ForkListParams = {}): Promise<p.Fork[]> {
    return (await this.#connection.request("fork.list", options)).forks;
  }

  /** What a fork has changed since it was made or last applied. */
  diffFork(name: string, options: Omit<p.ForkDiffParams, "name"> = {}): Promise<p.Diff> {
    return this.#connection.request("fork.diff", { ...options, name });
  }

  /**
   * Merges a fork into the real tree, as one run that `undo` takes back. A conflict rejects and
   * changes nothing, unless `markers` or `dry_run` is set.
   */
  applyFork(name: string, options: Omit<p.ForkApplyParams, "name"> = {}): Promise<p.AppliedFork> {
    return this.#connection.request("fork.apply", { ...options, name });
  }

  /** Deletes a fork whose sessions are closed. `force` discards work that was not applied. */
  async dropFork(name: string, options: Omit<p.ForkDropParams, "name"> = {}): Promise<void> {
    await this.#connection.request("fork.drop", { ...options, name });
  }

  /** Ends the server, and every command with it. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
