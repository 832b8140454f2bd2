// One row of a timeline, and what it opens to.

import { changes } from "./changes.js";
import { call } from "./connection.js";
import { denialRow } from "./denials.js";
import { button, h, note, redraw } from "./dom.js";
import { kindOf, pathOf } from "./file.js";
import { output } from "./output.js";
import { plot } from "./plot.js";
import { href, rowHref } from "./route.js";
import { duration, escapeInvisible, formatTime, pluralize, printable, size } from "./words.js";

/** @typedef {{scope: Scope, showsDiff: boolean, isOpen: boolean}} RowOptions */

/** @type {Record<string, string>} By a grant's status. */
const GRANT_NOTES = {
  granted: "The session has this access until it closes.",
  remembered: "It is remembered. The Grants view can remove it.",
  "grant ended": "It is no longer in effect: it was removed, or its session has closed since.",
};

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

/** @param {Row} row */
function changedFiles({ files, changed }) {
  const names = files.map((it) =>
    h("span", { className: kindOf(it), title: kindOf(it) }, pathOf(it)),
  );
  const more = changed > files.length && h("span", "", `and ${changed - files.length} more`);
  return names.length > 0 && h("span", "named", ...names, more);
}

/**
 * @param {Row} it
 * @param {Scope} scope
 */
function headline(it, scope) {
  const [started, { changed }] = [it.started_us / 1000, it];
  const clock = h("span", "took", it.report && duration(it.report.duration_ms));
  if (it.state === "running") {
    clock.dataset.since = String(started);
    tick(clock);
  }
  const [address, lines] = [rowHref(scope, it.id), it.command.trim().split("\n").length];
  const undo = it.reverted && {
    className: "tag",
    href: href({ workspace: scope.workspace, run: it.reverted.by }),
  };
  const refused = it.granted.includes(false) ? "tag warn" : "tag";
  return [
    h("span", `status ${it.tone}`, it.status),
    h("code", "", escapeInvisible(headOf(it.command))),
    h(
      "span",
      "meta",
      undo && h("a", undo, it.reverted?.only ? "partly undone" : "undone"),
      lines > 1 && h("span", "tag", `${lines} lines`),
      it.fork && h("span", "tag", `fork ${printable(it.fork)}`),
      it.steps > 0 && h("a", { className: "tag", href: address }, pluralize(it.steps, "step")),
      changed > 0 && h("span", "tag", pluralize(changed, "change")),
      it.denials.length > 0 && h("span", refused, pluralize(it.denials.length, "denial")),
      clock,
      h("a", { href: address, title: "This row's address" }, h("time", "", formatTime(started))),
    ),
    changedFiles(it),
  ];
}

/** @param {Row} activity */
function facts({ id, cwd, report, undoes, changed }) {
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
    run: [changed > 0 && id],
  };
  return Object.entries(rows).flatMap(([name, values]) => {
    const lines = (values ?? []).flatMap((line) => (line ? [printable(line)] : []));
    return lines.length ? [h("dt", "", name), h("dd", "", lines.join("\n"))] : [];
  });
}

/**
 * @param {Row} first
 * @param {RowOptions} options
 * @returns {Required<Component<Row>>}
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
  const update = (/** @type {Row} */ it) => {
    stop.hidden = it.state !== "running";
    terminal?.update(it);
    redraw(notices, [it.error, it.status], () => [
      it.error && note(printable(it.error)),
      it.grant && note(GRANT_NOTES[it.status] ?? ""),
      it.state === "interrupted" && note("Its Stockade was killed, which ended the command."),
    ]);
    if (!showsDiff) {
      redraw(plots, it.samples, () => plot(it.samples));
      redraw(refused, [it.denials, it.granted, scope.session?.live], () =>
        it.denials.map((denial, at) => denialRow([denial], scope, { isGranted: it.granted[at] })),
      );
    }
    redraw(changed, [it.changed, it.reverted], () => {
      const set = { workspace: scope.workspace, fork: it.fork, run: it.id };
      const undo = it.kind === "undo" ? `The ${it.status} of: ${it.command}` : it.command;
      return [it.changed > 0 && changes(set, { showsDiff, undo, reverted: it.reverted })];
    });
    redraw(rest, it.status, () => facts(it));
  };
  return { node, update };
}

/**
 * @param {Row} latest
 * @param {RowOptions} options
 * @returns {Component<Row>}
 */
export function activity(latest, options) {
  const summary = h("summary");
  const node = h("details", { className: "activity", open: options.isOpen }, summary);
  /** @type {Required<Component<Row>> | undefined} */
  let body;
  const update = (/** @type {Row} */ it) => {
    latest = it;
    node.classList.toggle("running", it.state === "running");
    const shown = [it.status, it.command, it.granted, it.files, it.reverted, it.steps];
    redraw(summary, shown, () => headline(it, options.scope));
    if (!node.open) return;
    if (!body) node.append((body = details(it, options)).node);
    body.update(it);
  };
  node.toggleAttribute("data-unasked", options.isOpen);
  node.onclick = () => node.removeAttribute("data-unasked");
  node.ontoggle = () => update(latest);
  return { node, update };
}
