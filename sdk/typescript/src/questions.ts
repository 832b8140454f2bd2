import { answer, type Approver, type Notify } from "./exchange.js";
import type { ApprovalRequested } from "./protocol.js";

/** Puts the questions about refusals, which belong to no request, to their sessions' approvers. */
export class Questions {
  /** By session. */
  readonly approvers = new Map<string, Approver>();
  readonly #open = new Map<string, { session: string; prompt: AbortController }>();

  constructor(private readonly notify: Notify) {}

  async asked(question: ApprovalRequested): Promise<void> {
    const { request, session } = question;
    const approver = this.approvers.get(session);
    if (!approver || this.#open.has(request)) return;
    const prompt = new AbortController();
    this.#open.set(request, { session, prompt });
    try {
      const verdict = await approver(question, prompt.signal);
      if (verdict !== undefined && !prompt.signal.aborted) answer(this.notify, question, verdict);
    } catch (error) {
      if (prompt.signal.aborted) return;
      // No call is there to reject with it.
      process.emitWarning(`Stockade's approver failed: ${String(error)}`);
      this.notify("approval.respond", { request, decision: "deny" });
    }
  }

  settled(request: string): void {
    this.#open.get(request)?.prompt.abort();
    this.#open.delete(request);
  }

  /** Takes down the prompts of one session, or of all. */
  end(session?: string): void {
    if (session !== undefined) this.approvers.delete(session);
    for (const [request, open] of this.#open) {
      if (session === undefined || open.session === session) this.settled(request);
    }
  }
}
