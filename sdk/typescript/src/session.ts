import { audit } from "./audit.js";
import type { Connection } from "./connection.js";
import { StockadeError } from "./errors.js";
import type { Abortable, Approver, Hooks, Listener } from "./exchange.js";
import { base64 } from "./framing.js";
import { Job } from "./job.js";
import type * as p from "./protocol.js";
import * as transfers from "./transfers.js";

/** A script for bash, or a program and its arguments. */
export type Command = string | readonly string[];

export interface CallOptions extends Abortable {
  /** An id that `authorize` approved for these same arguments. */
  call?: string;
}

export type AllowOptions = CallOptions & Pick<p.AllowParams, "scope">;

export interface RunOptions extends p.ExecOptions, Abortable {
  onEvent?: Listener;
}

const READ_BYTES = 16 << 20;

/** Commands, jobs, files and git in one sandbox. Calls may overlap. */
export class Session {
  readonly #connection: Connection;
  readonly #approver?: Approver;

  constructor(
    connection: Connection,
    readonly id: string,
    readonly workspace: string,
    /** The path at which commands see the workspace. */
    readonly workspaceAt: string,
    /** The fork that it works in. Null for the real tree. */
    readonly fork: p.ForkUsed | null,
    approver?: Approver,
  ) {
    this.#connection = connection;
    this.#approver = approver;
  }

  /** Runs a command to its end. */
  async exec(command: Command, options: RunOptions = {}): Promise<p.Report> {
    return (await this.#call("exec", { ...options, ...commandParams(command) })) as p.Report;
  }

  /** Runs a command and gives its events. Leaving the loop early ends the command. */
  async *stream(
    command: Command,
    { signal, ...options }: p.ExecOptions & Abortable = {},
  ): AsyncGenerator<p.SessionEvent, void> {
    const left = new AbortController();
    const state = { events: [] as p.SessionEvent[], isOver: false, wake: () => {} };
    const onEvent: Listener = (event) => {
      state.events.push(event);
      state.wake();
    };
    const either = signal ? AbortSignal.any([signal, left.signal]) : left.signal;
    const report = this.exec(command, { ...options, onEvent, signal: either });
    const over = Promise.allSettled([report]).then(() => {
      state.isOver = true;
      state.wake();
    });
    try {
      while (state.events.length > 0 || !state.isOver) {
        if (state.events.length === 0) await new Promise<void>((wake) => (state.wake = wake));
        yield* state.events.splice(0);
      }
      await report;
    } finally {
      left.abort();
      await over;
    }
  }

  /** Starts a command in the background. `signal` counts only until it has started. */
  async start(command: Command, options: p.ExecOptions & Abortable = {}): Promise<Job> {
    const started = await this.#call("exec", {
      ...options,
      ...commandParams(command),
      background: true,
    });
    return this.job((started as p.ExecutedJob).job);
  }

  /** A job by its id, such as a report's `job`. */
  job(id: string): Job {
    return new Job(this.#connection, id);
  }

  /** Ends one run, or else all that the session has running and pending. */
  async cancel(run?: string): Promise<void> {
    await this.#call("cancel", { run });
  }

  /** Up to 1 MiB of a file's text, from a byte offset. */
  read(path: string, range: Pick<p.ReadParams, "offset" | "max_bytes"> = {}): Promise<p.Chunk> {
    return this.#call("fs.read", { ...range, path });
  }

  /** A whole file, which must be UTF-8. */
  async readText(path: string): Promise<string> {
    return (await this.#readAll(path, "utf8")).join("");
  }

  /** A whole file. */
  async readBytes(path: string): Promise<Uint8Array> {
    const parts = await this.#readAll(path, "base64");
    return Buffer.concat(parts.map((part) => Buffer.from(part, "base64")));
  }

  /** Replaces or creates a file in one step, with any missing folders. */
  async write(
    path: string,
    content: string | Uint8Array,
    options?: CallOptions & Pick<p.WriteParams, "mode" | "overwrite">,
  ): Promise<void> {
    await this.#call("fs.write", {
      ...options,
      path,
      content: base64(content),
      encoding: "base64",
    });
  }

  /** Replaces text that occurs once, or with `all` wherever it occurs. Gives the count. */
  async edit(
    path: string,
    old: string,
    replacement: string,
    options?: CallOptions & { all?: boolean },
  ): Promise<number> {
    return (await this.#call("fs.edit", { ...options, path, old, new: replacement })).replaced;
  }

  /** The names in a folder, sorted. */
  async list(path?: string): Promise<p.Entry[]> {
    return (await this.#call("fs.list", { path })).entries;
  }

  /** Some lines of a text file, after skipping `offset` of them. */
  readLines(path: string, options?: p.ReadLinesOptions): Promise<p.Lines> {
    return this.#call("fs.read_lines", { ...options, path });
  }

  /** What is at a path, or with `follow` false, a symlink itself. */
  stat(path: string, options?: Pick<p.StatParams, "follow">): Promise<p.Metadata> {
    return this.#call("fs.stat", { ...options, path });
  }

  /** The lines that match a regular expression, as ripgrep finds them. */
  search(pattern: string, options?: p.SearchOptions & { path?: string }): Promise<p.Matches> {
    return this.#call("fs.search", { ...options, pattern });
  }

  /** The files whose paths match a glob. */
  glob(pattern: string, options?: p.GlobOptions & { path?: string }): Promise<p.Paths> {
    return this.#call("fs.glob", { ...options, pattern });
  }

  /** Makes a folder and any that are missing above it. */
  async mkdir(path: string, options?: CallOptions & { mode?: number }): Promise<void> {
    await this.#call("fs.mkdir", { ...options, path });
  }

  /** Gives a file or a folder the new name `to`. */
  async move(
    path: string,
    to: string,
    options?: CallOptions & { overwrite?: boolean },
  ): Promise<void> {
    await this.#call("fs.move", { ...options, path, to });
  }

  /** Removes a file, a symlink, or a folder, which must be empty unless `recursive`. */
  async remove(path: string, options?: CallOptions & { recursive?: boolean }): Promise<void> {
    await this.#call("fs.remove", { ...options, path });
  }

  /** Applies a unified diff or a `*** Begin Patch`, whose names start at `path`, or none of it. */
  patch(patch: string, options?: CallOptions & { path?: string }): Promise<p.Patched> {
    return this.#call("fs.patch", { ...options, patch });
  }

  /**
   * Copies a file or a folder of this machine, or bytes, to `path`, in pieces. With `archive`, the
   * source is a tar, which is unpacked into the folder `path`.
   */
  upload(
    path: string,
    source: transfers.Source,
    options: transfers.UploadOptions = {},
  ): Promise<p.Uploaded> {
    return transfers.upload(this.#call.bind(this), path, source, options);
  }

  /**
   * Copies a file or a folder to a path on this machine, or a file to a stream, in pieces. With
   * `archive`, a folder comes as a tar. Otherwise its `sink` must be new or empty. Gives what was
   * left out: hidden and special files, and symlinks that would lead to nothing in `sink`.
   */
  download(
    path: string,
    sink: transfers.Sink,
    options: transfers.DownloadOptions = {},
  ): Promise<string[]> {
    return transfers.download(this.#call.bind(this), path, sink, options);
  }

  /** Where a command would find a program. */
  async which(program: string): Promise<string | null> {
    return (await this.#call("fs.which", { program })).path;
  }

  /** The git tool. Its reading subcommands need no approval. `stdin` is for `apply`. */
  git(args: readonly string[], options?: CallOptions & { stdin?: string }): Promise<p.Report> {
    return this.#call("git", { ...options, args: [...args] });
  }

  /** Switches to a branch, whose name is never taken for an option or a path. */
  switch(branch: string, options?: CallOptions & { create?: boolean }): Promise<p.Report> {
    return this.#call("git.switch", { ...options, branch });
  }

  /** The workspace's kept runs, the latest first. */
  async log(): Promise<p.KeptRun[]> {
    return (await this.#call("log", {})).runs;
  }

  /** A kept run; the latest by default. */
  show(id?: string): Promise<p.KeptRun> {
    return this.#call("show", { id });
  }

  /** What a kept run changed, the latest by default, or all runs `since` a checkpoint. */
  diff(id?: string, options?: Pick<p.DiffParams, "since" | "patch">): Promise<p.Diff> {
    return this.#call("diff", { ...options, id });
  }

  /** Names the workspace's present place in its history. */
  checkpoint(name: string): Promise<p.Checkpoint> {
    return this.#call("checkpoint", { name });
  }

  /** The workspace's checkpoints, the earliest first. */
  async checkpoints(): Promise<p.Checkpoint[]> {
    return (await this.#call("checkpoints", {})).checkpoints;
  }

  /** Reverts a kept run, the latest by default, or all runs back `to` a checkpoint. */
  undo(
    id?: string,
    options?: CallOptions & Omit<p.UndoParams, "session" | "id" | "call">,
  ): Promise<p.Undone> {
    return this.#call("undo", { ...options, id });
  }

  /** Its audit trail, oldest first, even once it is closed. */
  audit(): Promise<p.AuditEntry[]> {
    return audit(this.#connection, { session: this.id, workspace: this.workspace });
  }

  /** The tools to offer a model, and a paragraph for its system prompt. */
  tools(): Promise<p.Toolset> {
    return this.#call("tools.list", {});
  }

  /**
   * Runs a model's call of one of those tools, whose arguments may be JSON text. Show the model the
   * result's `text`. A refusal or a mistake of the model is a result too.
   */
  callTool(
    name: string,
    input: unknown = {},
    options?: Abortable & { onEvent?: Listener },
  ): Promise<p.ToolResult> {
    // As text, whatever a model made up can be sent, and is judged by the server.
    const text = typeof input === "string" ? input : JSON.stringify(input ?? {});
    return this.#call("tools.call", { ...options, name, arguments: text });
  }

  /** Asks about many calls at once, and gives the ids that may run, each once. */
  async authorize(calls: p.ProposedCall[], options?: Abortable): Promise<string[]> {
    return (await this.#call("authorize", { ...options, calls })).approved;
  }

  /** Answers a pending request, such as one that `status` lists after a restart. */
  async respond(request: string, decision: p.ApprovalDecision, calls?: string[]): Promise<void> {
    await this.#connection.request("approval.respond", { request, decision, calls });
  }

  /** Asks for a denial's `grant`, which then lasts until the session closes. */
  async grant(grant: string[], options?: CallOptions): Promise<void> {
    await this.#call("session.grant", { ...options, grant });
  }

  /** Asks to store a denial's `grant`, as `stockade allow` does. */
  remember(grant: string[], options?: AllowOptions): Promise<p.GrantChange> {
    return this.#call("grants.remember", { ...options, grant });
  }

  /** Asks to take back a remembered grant. */
  forget(grant: string[], options?: AllowOptions): Promise<p.GrantChange> {
    return this.#call("grants.forget", { ...options, grant });
  }

  /** The remembered grants that apply in its workspace. */
  async remembered(): Promise<p.RememberedGrant[]> {
    return (await this.#call("grants.list", {})).grants;
  }

  /** The approval policy with its label, and the pending requests. */
  status(): Promise<p.SessionState> {
    return this.#call("session.status", {});
  }

  /** Sets the approval policy, and forgets what was approved. */
  setApproval(approval: p.ApprovalPolicy): Promise<p.ApprovalStatus> {
    return this.#call("session.set_approval", { approval });
  }

  /** Handles what a person typed after a `permissions` command. */
  permissions(argument?: string): Promise<p.PermissionsReply> {
    return this.#call("session.permissions", { argument });
  }

  /**
   * Ends its commands and frees its sandbox. It can be resumed by its id, unless `forget` deletes
   * its record, timeline and home folder.
   */
  async close({ forget = false } = {}): Promise<void> {
    try {
      await this.#call("session.close", { forget });
    } catch (error) {
      const code = error instanceof StockadeError && error.code;
      // A lost server has closed the session, but not forgotten it.
      if (code !== "not_found" && (forget || code !== "closed")) throw error;
    }
    this.#connection.listeners.delete(this.id);
    this.#connection.questions.end(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #readAll(path: string, encoding: p.Encoding): Promise<string[]> {
    const parts = [];
    for (let offset: number | null = 0; offset !== null;) {
      const params = { path, encoding, max_bytes: READ_BYTES };
      const chunk: p.Chunk = await this.#call("fs.read", { ...params, offset });
      parts.push(chunk.content);
      offset = chunk.next_offset;
    }
    return parts;
  }

  #call<M extends keyof p.Methods>(
    method: M,
    { signal, onEvent, ...params }: Omit<p.Methods[M]["params"], "session"> & Hooks,
  ): Promise<p.Methods[M]["result"]> {
    const hooks = { signal, onEvent, approver: this.#approver };
    return this.#connection.request(method, { ...params, session: this.id }, hooks);
  }
}

function commandParams(command: Command): Pick<p.ExecParams, "script" | "argv"> {
  return typeof command === "string" ? { script: command } : { argv: [...command] };
}
