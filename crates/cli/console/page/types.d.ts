// What `src/console/api.rs` takes and gives.

import type * as protocol from "../../../../sdk/typescript/src/protocol.js";

declare global {
  type Change = protocol.Change;
  type Denial = protocol.Denial;
  type Undone = protocol.Undone;
  type ReviewedCall = protocol.ReviewedCall;
  type Decision = protocol.ApprovalDecision;
  type PendingRequest = Omit<protocol.ApprovalRequested, "prompt">;
  type Tab = "all" | "changes" | "denials";

  interface Sample {
    elapsed_ms: number;
    cpu_ms: number;
    memory_bytes: number;
  }

  interface Activity {
    id: string;
    kind: "command" | "file" | "step" | "undo" | "grant" | "unapproved";
    command: string;
    cwd: string | null;
    started_us: number;
    state: "running" | "ended" | "interrupted";
    samples: Sample[];
    denials: Denial[];
    changes: Change[];
    more_changes: number;
    report: protocol.Report | null;
    error: string | null;
    undoes: string | null;
    grant: string[] | null;
    is_in_history?: boolean;
  }

  interface Page {
    activities: Activity[];
    older: number | null;
  }

  interface Session extends protocol.ApprovalStatus {
    session: string;
    kind: "session" | "agent" | "named" | "run";
    name: string | null;
    workspace: string;
    live: boolean;
    pending: number;
    created_ms: number;
  }

  interface Overview {
    requests: PendingRequest[];
    sessions: Session[];
    more_sessions: number;
    workspaces: { workspace: string; changed_ms: number; live: boolean }[];
  }

  /** What the address names: a session, or else a workspace. */
  interface Route {
    session?: string;
    workspace?: string;
    only: Tab;
    page?: number;
  }

  /** Where the activities on show happened. */
  interface Scope {
    workspace: string;
    session?: Session;
  }

  /** A kept run. */
  interface RunRef {
    workspace: string;
    run: string;
  }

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
    diff: [RunRef, { diff: string; cut: boolean }];
    undo: [RunRef & { force: boolean; partial: boolean; dry_run: boolean }, Undone];
  }
}
