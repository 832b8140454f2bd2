// One row of a timeline, and what it opens to.

import { changes } from "./changes.js";
import { call } from "./connection.js";
import { denialRow } from "./denials.js";
import { button, h, note, redraw } from "./dom.js";
import { output } from "./output.js";
import { plot } from "./plot.js";
import { duration, escapeInvisible, formatTime, pluralize, printable, size } from "./words.js";

/** @typedef {{scope: Scope, undone: Set<string>, showsDiff: boolean, isOpen: boolean}} RowOptions */

setInterval(() => document.querySelectorAll("[data-since]").forEach(tick), 1000);

/**
 * As much of a command as a row's heading shows.
 * @param {string} command
 */
const headOf = (command) => command.slice(0, 300).split("\n", 4).join("\n");

/** @param {Element} clock */
function tick(clock) {
  const ms = Date.now() - Number(clock.getAttribute("data-since"));
  clock.textContent = ms < 10_000 ? `${Math.max(0, Math.floor(ms / 1000))} s` : duration(ms);
}

/**
 * Its status in a word or two, and the tone of that.
 * @param {Activity} activity
 * @returns {[string, string]}
 */
function status({ state, kind, report, error, denials, is_in_history }) {
  if (state === "running") return ["running", "busy"];
  if (state === "interrupted") return ["interrupted", "warn"];
  if (kind === "unapproved") return ["not approved", "warn"];
  if (kind === "grant") return ["granted", "warn"];
  if (kind === "undo") return ["undo", ""];
  if (kind === "step") return ["step", ""];
  if (kind === "file") return denials.length ? ["refused", "bad"] : ["file", ""];
  if (is_in_history) return ["no longer kept", ""];
  if (!report || error) return ["failed", "bad"];
  switch (report.status) {
    case "exited":
      return [`exit ${report.exit_code}`, report.exit_code ? "bad" : "good"];
    case "signalled":
      return [`signal ${report.signal}`, "bad"];
    case "timed_out":
      return ["timed out", "bad"];
    case "cancelled":
      return ["stopped", "warn"];
    default:
      return [`${report.limit === "memory" ? "memory" : "process"} limit`, "bad"];
  }
}

/**
 * @param {Activity} it
 * @param {boolean} isUndone
 */
function headline(it, isUndone) {
  const [word, tone] = status(it);
  const [started, changed] = [it.started_us / 1000, it.changes.length + it.more_changes];
  const clock = h("span", "took", it.report && duration(it.report.duration_ms));
  if (it.state === "running") {
    clock.dataset.since = String(started);
    tick(clock);
  }
  return [
    h("span", `status ${tone}`, word),
    h("code", "", escapeInvisible(headOf(it.command))),
    h(
      "span",
      "meta",
      isUndone && h("span", "tag", "undone"),
      changed > 0 && h("span", "tag", pluralize(changed, "change")),
      it.denials.length > 0 && h("span", "tag warn", pluralize(it.denials.length, "denial")),
      clock,
      h("time", { title: new Date(started).toString() }, formatTime(started)),
    ),
  ];
}

/** @param {Activity} activity */
function facts({ id, cwd, report, undoes, changes }) {
  const hosts = report?.hosts.flatMap((it) => [
    `${it.host}:${it.port} (${size(it.bytes_sent)} sent, ${size(it.bytes_received)} received)`,
    ...(it.requests ?? []).map(({ method, path, count }) => `${method} ${path} (${count}×)`),
  ]);
  const packages = report?.packages
    .map((it) => `${it.name}${it.version ? ` ${it.version}` : ""} (${it.manager})`)
    .join(", ");
  const { cpu_ms, peak_memory_bytes } = report?.usage ?? {};
  const memory = peak_memory_bytes ? `, ${size(peak_memory_bytes)} of memory at most` : "";
  const usage = cpu_ms !== undefined && `${duration(cpu_ms)} of CPU${memory}`;
  const rows = {
    folder: [cwd],
    used: [usage],
    hosts,
    installed: [packages],
    "not kept": report?.discarded,
    warnings: report?.warnings,
    undoes: [undoes],
    run: [changes.length > 0 && id],
  };
  return Object.entries(rows).flatMap(([name, values]) => {
    const lines = (values ?? []).flatMap((line) => (line ? [printable(line)] : []));
    return lines.length ? [h("dt", "", name), h("dd", "", lines.join("\n"))] : [];
  });
}

/**
 * @param {Activity} first
 * @param {RowOptions} options
 * @returns {Required<Component<Activity>>}
 */
function details(first, { scope, showsDiff }) {
  const terminal = first.kind === "command" && !showsDiff ? output(first.id) : undefined;
  const [notices, plots, refused, changed, rest] = [
    h("div"),
    h("div", "plots"),
    h("div"),
    h("div"),
    h("dl", "facts"),
  ];
  const stop = button("Stop", () => call("stop", { run: first.id }), "danger");
  const isCut = headOf(first.command) !== first.command;
  const command = isCut && h("pre", "command", escapeInvisible(first.command));
  const node = h(
    "div",
    "body",
    command,
    notices,
    terminal?.node,
    plots,
    refused,
    changed,
    h("footer", "", rest, stop),
  );
  const update = (/** @type {Activity} */ it) => {
    stop.hidden = it.state !== "running";
    terminal?.update(it);
    redraw(notices, [it.error, it.state, it.grant], () => [
      it.error && note(printable(it.error)),
      it.grant && note("The session has this access until it closes."),
      it.state === "interrupted" && note("Its Stockade was killed, which ended the command."),
    ]);
    if (!showsDiff) {
      redraw(plots, it.samples, () => plot(it.samples));
      redraw(refused, it.denials, () => it.denials.map((denial) => denialRow([denial], scope)));
    }
    redraw(changed, it.changes.length, () => [
      it.changes.length > 0 && changes(it, scope, showsDiff),
    ]);
    redraw(rest, it.state, () => facts(it));
  };
  return { node, update };
}

/**
 * @param {Activity} latest
 * @param {RowOptions} options
 * @returns {Component<Activity>}
 */
export function activity(latest, options) {
  const summary = h("summary");
  const node = h("details", { className: "activity", open: options.isOpen }, summary);
  /** @type {Required<Component<Activity>> | undefined} */
  let body;
  const update = (/** @type {Activity} */ it) => {
    latest = it;
    const isUndone = options.undone.has(it.id);
    node.classList.toggle("running", it.state === "running");
    redraw(summary, [it.state, it.denials.length, isUndone], () => headline(it, isUndone));
    if (!node.open) return;
    if (!body) node.append((body = details(it, options)).node);
    body.update(it);
  };
  node.toggleAttribute("data-unasked", options.isOpen);
  node.onclick = () => node.removeAttribute("data-unasked");
  node.ontoggle = () => update(latest);
  return { node, update };
}
