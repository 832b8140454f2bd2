import type { ApprovalDecision, ApprovalRequested, Methods, SessionEvent } from "./protocol.js";

/** An array approves those calls of a batch, once. `undefined` leaves it to someone else. */
export type Verdict = ApprovalDecision | string[] | undefined;
/** `signal` is aborted once the request is no longer pending: take the prompt down. */
export type Approver = (
  request: ApprovalRequested,
  signal: AbortSignal,
) => Verdict | Promise<Verdict>;
export type Listener = (event: SessionEvent) => void;

export interface Abortable {
  /** Ends the command or denies the request. The call then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface Hooks extends Abortable {
  approver?: Approver;
  onEvent?: Listener;
}

/** Sends a request whose response doesn't matter. */
export type Notify = <M extends keyof Methods>(method: M, params: Methods[M]["params"]) => void;

const DECISIONS: Record<ApprovalDecision, true> = {
  once: true,
  session: true,
  always: true,
  deny: true,
  abort: true,
};

/** Throws if the verdict doesn't fit the request. */
export function answer(
  notify: Notify,
  { request, calls, denial }: ApprovalRequested,
  verdict: ApprovalDecision | string[],
): void {
  const isOffered = verdict !== "always" || Boolean(denial);
  if (Array.isArray(verdict) && verdict.every((id) => calls.some((call) => call.id === id))) {
    notify("approval.respond", { request, decision: "once", calls: verdict });
  } else if (typeof verdict === "string" && Object.hasOwn(DECISIONS, verdict) && isOffered) {
    notify("approval.respond", { request, decision: verdict });
  } else {
    const wanted = `once, session, ${denial ? "always, " : ""}deny, abort or ids of its calls`;
    throw new TypeError(`the approver gave ${JSON.stringify(verdict)}, not ${wanted}`);
  }
}

/** A request in progress. An abort, or a callback that throws, ends what it has started. */
export class Exchange {
  #failure?: { reason: unknown };
  #question?: { id: string; prompt: AbortController };
  #run?: { session: string; run: string };

  constructor(
    private readonly hooks: Hooks,
    private readonly notify: Notify,
  ) {}

  async outcome<T extends object>(response: Promise<T>): Promise<T> {
    const { signal } = this.hooks;
    const abort = () => this.#fail(signal?.reason);
    signal?.addEventListener("abort", abort);
    const [outcome] = await Promise.allSettled([response]);
    signal?.removeEventListener("abort", abort);
    this.settled();
    if (!this.#failure) return response;
    const job = outcome.status === "fulfilled" && "job" in outcome.value && outcome.value.job;
    if (typeof job === "string") this.notify("job.stop", { job });
    throw this.#failure.reason;
  }

  happened(event: SessionEvent): void {
    this.#run = { session: event.session, run: event.run };
    if (this.#failure && event.kind === "started") this.#stop();
    try {
      this.hooks.onEvent?.(event);
    } catch (error) {
      this.#fail(error);
    }
  }

  async asked(request: ApprovalRequested): Promise<void> {
    const { signal } = (this.#question = { id: request.request, prompt: new AbortController() })
      .prompt;
    if (this.#failure) {
      this.#stop();
      return;
    }
    try {
      const verdict = await this.hooks.approver?.(request, signal);
      if (verdict !== undefined && !signal.aborted) answer(this.notify, request, verdict);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  /** The question has been answered, here or elsewhere, or has run out of time. */
  settled(): void {
    this.#question?.prompt.abort();
    this.#question = undefined;
  }

  #fail(reason: unknown): void {
    if (this.#failure) return;
    this.#failure = { reason };
    this.#stop();
  }

  #stop(): void {
    if (this.#run) {
      this.notify("cancel", this.#run);
    } else if (this.#question) {
      this.notify("approval.respond", { request: this.#question.id, decision: "deny" });
    }
  }
}
