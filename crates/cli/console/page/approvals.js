// Every session's pending requests, the oldest first.

import { call } from "./connection.js";
import { button, byId, h, list, note } from "./dom.js";
import { href } from "./route.js";
import { baseName, escapeInvisible, formatTime, printable, shellQuote } from "./words.js";

/** @type {[Decision, string, string, string][]} */
const CHOICES = [
  ["once", "y", "Allow once", "Run it this time"],
  ["session", "a", "Allow for session", "Run it, and exactly this call again without asking"],
  ["deny", "n", "Deny", "Don't run it"],
  ["abort", "q", "Abort", "Deny it, and end all that the session has running and pending"],
];
/** @type {typeof CHOICES} What outlasts the run has no key. */
const QUESTION_CHOICES = [
  ["once", "y", "Allow once", "Let what is waiting go on"],
  ["session", "a", "Allow for this run", "Give the grant until the run or its session ends"],
  ["always", "", "Always allow", "Remember the grant for this repository"],
  ["deny", "n", "No", "Refuse it"],
];
/** @type {Partial<Record<Decision, string>>} */
const STYLES = { once: "primary", abort: "danger" };
/** A press that was meant for one request must not approve the one that takes its place. */
const CLICK_GUARD_MS = 500;

/** @typedef {{request: PendingRequest, isLive: boolean, place: number}} Item */

/** @param {unknown} value */
function shown(value) {
  if (Array.isArray(value)) return escapeInvisible(shellQuote(value.map(String)));
  return escapeInvisible(typeof value === "string" ? value : JSON.stringify(value));
}

/**
 * @param {ReviewedCall} reviewed
 * @param {string} workspace
 */
function describe({ name, arguments: given }, workspace) {
  const { script, argv, command: refused, one_of_commands: several, cwd, ...rest } = given;
  const command = script ?? argv ?? refused ?? several;
  const folder =
    typeof cwd !== "string" ? workspace : cwd.startsWith("/") ? cwd : `${workspace}/${cwd}`;
  const isLong = (/** @type {string} */ field) =>
    +["content", "stdin", "old", "new"].includes(field) + +(field === "new");
  const fields = Object.entries(rest).sort(([a], [b]) => isLong(a) - isLong(b));
  const rows = fields.flatMap(([field, value]) => [
    h("dt", "", field.replaceAll("_", " ")),
    h(
      "dd",
      isLong(field) ? { className: "long", tabIndex: 0 } : "",
      field === "changes" && Array.isArray(value)
        ? escapeInvisible(value.join("\n"))
        : shown(value),
    ),
  ]);
  return [
    h("pre", "command", command === undefined ? name : shown(command)),
    h("dl", "facts", h("dt", "", "folder"), h("dd", "", printable(folder)), ...rows),
  ];
}

/**
 * @param {Item} item
 * @returns {Component<Item>}
 */
function card({ request }) {
  const isBatch = request.calls.length > 1;
  const boxes = request.calls.map(({ id }) =>
    h("input", { type: "checkbox", checked: true, value: id }),
  );
  const calls = request.calls.map((it, index) =>
    h(
      "div",
      "call",
      isBatch && h("label", "", boxes[index], `Call ${printable(it.id)}`),
      ...describe(it, request.workspace),
    ),
  );
  const choices = request.denial ? QUESTION_CHOICES : CHOICES;
  const buttons = choices.map(([decision, key, label, title]) => {
    const answer = () => {
      const calls = isBatch
        ? boxes.filter((box) => box.checked).map((box) => box.value)
        : undefined;
      return call("respond", { request: request.request, decision, calls });
    };
    const hints = key ? [h("kbd", { ariaHidden: "true" }, key)] : [];
    const node = button([label, ...hints], answer, STYLES[decision]);
    return Object.assign(node, { title, ariaKeyShortcuts: key || null });
  });
  const orphaned = note(
    request.denial
      ? "Its run has ended. A yes covers the next attempt."
      : "Its session is not live, so it can only be denied. Resume the session to approve it.",
  );
  const session = `${baseName(request.workspace)} ${request.session.slice(-4)}`;
  const link = h("a", "", `${session} · ${formatTime(request.created_ms)}`);
  const node = h(
    "article",
    { className: "request", tabIndex: -1 },
    h("header", "", h("h2", "", printable(request.reason)), link),
    ...calls,
    ...request.warnings.map((warning) => h("p", "warning", `Warning: ${printable(warning)}.`)),
    orphaned,
    h("div", "actions", ...buttons),
  );
  let [last, timer] = ["", 0];
  const enable = (/** @type {boolean} */ isOn) =>
    buttons.slice(0, request.denial ? 3 : 2).forEach((it) => (it.disabled = !isOn));
  const update = (/** @type {Item} */ { isLive, place }) => {
    if (last === `${isLive} ${place}`) return;
    last = `${isLive} ${place}`;
    orphaned.hidden = isLive;
    const hasTimeline = isLive || !request.denial;
    link.href = href(hasTimeline ? { session: request.session } : { workspace: request.workspace });
    enable(false);
    clearTimeout(timer);
    timer = setTimeout(() => enable(isLive || !!request.denial), CLICK_GUARD_MS);
  };
  return { node, update };
}

const show = list(byId("approvals"), (item) => item.request.request, card);

/** @param {Overview} overview */
export function showApprovals({ requests, sessions }) {
  const live = new Set(sessions.filter((it) => it.live).map((it) => it.session));
  const sorted = requests.toSorted((a, b) => +live.has(b.session) - +live.has(a.session));
  show(sorted.map((request, place) => ({ request, isLive: live.has(request.session), place })));
}
