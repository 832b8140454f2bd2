// One request with its answers. It takes none until it has stood still for a moment.

import { call } from "./connection.js";
import { button, h, note, toast, withdrawToast } from "./dom.js";
import { RequestText } from "./request.js";
import { href } from "./route.js";
import { formatTime, printable, spanOf } from "./words.js";

/** @type {[Decision, string, string, string][]} */
const CHOICES = [
  ["once", "y", "Allow once", "Run it this time"],
  ["session", "a", "Allow for session", "Run it, and exactly this call again without asking"],
  ["deny", "n", "Deny", "Don't run it"],
  ["abort", "q", "Abort", "Deny it, and end all that the session has running and pending"],
];
/** @type {(span: string) => typeof CHOICES} What outlasts the run has no key. */
const questionChoices = (span) => [
  ["once", "y", "Allow once", "Let what is waiting go on"],
  ["session", "a", `Allow for this ${span}`, `Give the grant until the ${span} ends`],
  ["always", "", "Always allow", "Remember the grant for this repository"],
  ["deny", "n", "No", "Refuse it"],
];
/** @type {Partial<Record<Decision, string>>} */
const STYLES = { once: "primary", abort: "danger" };
const GUARD_MS = 500;
const NOTES = {
  passed: "The command has stopped waiting. A yes covers the next attempt.",
  ended: "Its run has ended. A yes covers the next attempt.",
  closed: "Its session is not live, so it can only be denied. Resume the session to approve it.",
  inherited:
    "This was asked before the session was resumed, and no call waits for it. Allowing it runs nothing now, but lets the same call through when it is made again.",
};

/** @typedef {{isLive: boolean, isAwaited: boolean, place: string}} Standing */

/** @param {Decision} decision */
const approves = (decision) => decision !== "deny" && decision !== "abort";

export class Card {
  /** What it is replaced with. */
  outcome = "This request was withdrawn, or answered elsewhere.";
  /** @type {Standing} */
  standing = { isLive: true, isAwaited: true, place: "" };
  #request;
  #text = new RequestText();
  #reason = h("h2");
  #link = h("a");
  #note = note("");
  #boxes;
  #buttons;
  #actions;
  #timer = 0;
  #position = "";
  /** What a key last said of it. */
  #hint = "";

  /**
   * @param {PendingRequest} request
   * @param {Session | undefined} session
   */
  constructor(request, session) {
    this.#request = request;
    this.#boxes = request.calls.map(({ id }) =>
      h("input", { type: "checkbox", checked: true, value: id }),
    );
    const calls = request.calls.map((it, index) =>
      h(
        "div",
        "call",
        request.calls.length > 1 && h("label", "", this.#boxes[index], `Call ${printable(it.id)}`),
        ...this.#text.describe(it, request.workspace, session?.fork),
      ),
    );
    const gap = this.#text.hasGap ? ["its text goes on after a long stretch of blank space"] : [];
    const warnings = [...request.warnings, ...gap].map((warning) =>
      h("p", "warning", this.#text.watched(`Warning: ${printable(warning)}.`)),
    );
    this.#buttons = (request.denial ? questionChoices(spanOf(session)) : CHOICES).map(
      ([decision, key, label, title]) => {
        const hint = key && h("kbd", { ariaHidden: "true" }, key);
        const node = button([label, hint], () => this.#answer(decision, label), STYLES[decision]);
        Object.assign(node, { title, ariaKeyShortcuts: key || null, disabled: true });
        return { decision, key, node };
      },
    );
    this.#actions = h("div", "actions", ...this.#buttons.map((it) => it.node));
    this.node = h(
      "article",
      { className: "request", tabIndex: -1 },
      h("header", "", this.#reason, this.#link),
      ...calls,
      ...warnings,
      this.#note,
      this.#actions,
    );
  }

  /**
   * @param {PendingRequest} request
   * @param {Standing} standing
   */
  update({ reason, denial, session, workspace, created_ms }, standing) {
    const { isLive, isAwaited, place } = standing;
    const [whileLive, afterwards] = denial
      ? [NOTES.passed, NOTES.ended]
      : [NOTES.inherited, NOTES.closed];
    /** @type {[Element, string][]} */
    const texts = [
      [this.#reason, printable(reason)],
      [this.#link, `${place} ${session.slice(-4)} · ${formatTime(created_ms)}`],
      [this.#note, !isLive ? afterwards : isAwaited ? "" : whileLive],
    ];
    for (const [node, text] of texts) if (node.textContent !== text) node.textContent = text;
    this.#link.href = href(isLive || !denial ? { session } : { workspace });
    this.standing = standing;
  }

  /**
   * Starts the guard anew if its buttons have moved, or have another meaning.
   * @param {boolean} isHeld It takes no answer at all.
   */
  place(isHeld) {
    const top = Math.round(this.#actions.getBoundingClientRect().top + scrollY);
    const position = isHeld ? "" : `${top} ${this.standing.isLive}`;
    if (position === this.#position) return;
    this.#position = position;
    this.guard();
  }

  guard() {
    const canApprove = () => this.standing.isLive || !!this.#request.denial;
    for (const { node } of this.#buttons) node.disabled = true;
    clearTimeout(this.#timer);
    if (!this.#position) return;
    this.#timer = setTimeout(() => {
      for (const it of this.#buttons) it.node.disabled = approves(it.decision) && !canApprove();
    }, GUARD_MS);
  }

  close() {
    this.#position = "";
    this.guard();
    this.#text.close();
    withdrawToast(this.#hint);
  }

  /**
   * The button that a key may press now. Nothing is answered unseen, and nothing is approved of
   * which a part is unseen: the key brings that into view instead.
   * @param {string} key
   */
  buttonFor(key) {
    const choice = this.#buttons.find((it) => it.key === key);
    if (!choice) return undefined;
    const { top, bottom, height } = this.node.getBoundingClientRect();
    const unseen = approves(choice.decision) ? this.#text.firstUnseen : undefined;
    if (approves(choice.decision) && this.#text.isTooLong) {
      toast((this.#hint = "This is too long to allow with a key. Use the button at its end."));
    } else if (unseen || bottom < 100 || top > innerHeight - 100) {
      if (height < innerHeight) this.node.scrollIntoView({ block: "nearest" });
      else (unseen ?? this.node).scrollIntoView({ block: "start" });
      toast((this.#hint = `Not all of it was on the screen. Read on, and press ${key} again.`));
    } else if (!choice.node.disabled) return choice.node;
    // So presses in quick succession never get through.
    this.guard();
    return undefined;
  }

  /**
   * @param {Decision} decision
   * @param {string} label
   */
  async #answer(decision, label) {
    const ticked = this.#boxes.filter((box) => box.checked).map((box) => box.value);
    const [calls, unanswered] = [this.#boxes.length > 1 ? ticked : undefined, this.outcome];
    this.outcome = `Answered: ${label}.`;
    this.node.focus({ preventScroll: true });
    this.guard();
    await call("respond", { request: this.#request.request, decision, calls }).catch((error) => {
      this.outcome = unanswered;
      throw error;
    });
    if (!this.standing.isAwaited && !this.#request.denial && approves(decision)) {
      toast("Nothing ran, since no call was waiting. The same call runs when it is made again.");
    }
  }
}
