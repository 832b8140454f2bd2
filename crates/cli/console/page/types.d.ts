// What `src/console/api.rs` takes and gives.

import type * as protocol from "../../../../sdk/typescript/src/protocol.js";

declare global {
  type Change = protocol.Change;
  type Denial = protocol.Denial;
  type Undone = protocol.Undone;
  type ReviewedCall = protocol.ReviewedCall;
  type Decision = protocol.ApprovalDecision;
  type PendingRequest = Omit<protocol.ApprovalRequested, "prompt">;
  type AppliedFork = protocol.AppliedFork;
  type Checkpoint = protocol.Checkpoint;
  type RememberedGrant = protocol.RememberedGrant;
  type Fork = protocol.Fork & { changed: number; changed_ms: number };
  type Tab = "all" | "changes" | "denials" | "grants" | "checkpoints" | "forks";
  type Link = "connected" | "silent" | "stopped";
  /** The sandbox's ports, by the host's. */
  type Ports = Record<string, number>;

  interface Sample {
    elapsed_ms: number;
    cpu_ms: number;
    memory_bytes: number;
  }

  interface Row {
    id: string;
    kind: "command" | "file" | "step" | "undo" | "grant" | "unapproved";
    command: string;
    cwd: string | null;
    started_us: number;
    state: "running" | "ended" | "interrupted";
    samples: Sample[];
    denials: Denial[];
    files: ChangedPath[];
    changed: number;
    report: protocol.Report | null;
    error: string | null;
    undoes: string | null;
    grant: string[] | null;
    status: string;
    tone: "plain" | "busy" | "good" | "warn" | "bad";
    fork: string | null;
    steps: number;
    reverted: { by: string; only: string[] | null } | null;
    granted: boolean[];
  }

  interface Page {
    rows: Row[];
    older: number | null;
  }

  interface Session extends protocol.ApprovalStatus {
    session: string;
    kind: "session" | "agent" | "named" | "run";
    name: string | null;
    fork?: string;
    workspace: string;
    live: boolean;
    pending: number;
    created_ms: number;
  }

  interface Overview {
    requests: PendingRequest[];
    unawaited: string[];
    sessions: Session[];
    more_sessions: number;
    workspaces: { workspace: string; changed_ms: number; live: boolean; ports: Ports }[];
  }

  /** What the address names: a session, or else a workspace. */
  interface Route {
    session?: string;
    workspace?: string;
    only: Tab;
    search?: string;
    run?: string;
    page?: number;
  }

  /** Where the rows on show happened. */
  interface Scope {
    workspace: string;
    /** Tells it from the other workspaces. */
    name: string;
    ports: Ports;
    session?: Session;
  }

  /** A kept run, all runs since a checkpoint, or else a fork's changes. */
  interface ChangeSet {
    workspace: string;
    fork?: string | null;
    run?: string;
    since?: string;
  }

  interface ChangedPath extends Change {
    renamed_from: string | null;
    key: string;
  }

  interface FileDiff {
    lines: { kind: string; old: number | null; new: number | null; text: string }[];
    total: number;
    added: number;
    removed: number;
  }

  interface Grants {
    saved: RememberedGrant[];
    own: string[][];
    calls: string[];
  }

  /** An element to open, text, or the end of an element. */
  type MarkdownToken =
    | {
        tag: keyof HTMLElementTagNameMap;
        title?: string;
        class?: string;
        src?: string;
        start?: number;
      }
    | string
    | null;

  type Preview = { is_cut: boolean } & (
    { text: string } | { table: string[][] } | { markdown: MarkdownToken[] } | { html: string }
  );

  /** A part of the page that keeps its node while its data changes. */
  interface Component<T> {
    node: HTMLElement;
    update?: (data: T) => void;
  }

  interface Calls {
    key: [object, string];
    wait: [{ stamp: string | null }, string];
    overview: [{ closed: number; session?: string }, Overview];
    timeline: [Route, Page];
    kept: [Route, Page];
    output: [{ run: string; offset: number }, { offset: number; bytes: string }];
    respond: [{ request: string; decision: Decision; calls?: string[] }, null];
    policy: [{ session: string; approval: string }, protocol.ApprovalStatus];
    stop: [{ run: string }, null];
    grant: [{ session: string; grant: string[] }, null];
    remember: [{ workspace: string; session?: string; grant: string[] }, protocol.GrantChange];
    grants: [{ workspace: string; session?: string }, Grants];
    forget: [{ workspace: string; grant: RememberedGrant }, protocol.GrantChange];
    files: [
      ChangeSet & { folder?: string; filter: string; offset: number },
      { files: ChangedPath[]; counts: number[] },
    ];
    diff: [ChangeSet & { keys: string[]; offset?: number }, FileDiff[]];
    conflict: [ChangeSet & { path: string; offset: number }, FileDiff];
    preview: [ChangeSet & { path: string; mime: string }, Preview];
    undo: [
      ChangeSet & { key?: string; force?: boolean; partial?: boolean; dry_run?: boolean },
      Undone,
    ];
    checkpoints: [{ workspace: string }, Checkpoint[]];
    checkpoint: [{ workspace: string; name: string }, Checkpoint];
    remove_checkpoint: [{ workspace: string; name: string }, null];
    forks: [{ workspace: string }, Fork[]];
    apply_fork: [
      { workspace: string; fork: string; markers: boolean; dry_run: boolean },
      AppliedFork,
    ];
    drop_fork: [{ workspace: string; fork: string; force: boolean }, null];
  }
}
