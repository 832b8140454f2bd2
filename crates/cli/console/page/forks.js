// A workspace's forks, side by side.

import { offerApply } from "./apply.js";
import { changes } from "./changes.js";
import { call } from "./connection.js";
import { button, confirmation, emptyState, h, list, note, redraw, toast } from "./dom.js";
import { formatTime, pluralize, printable, size } from "./words.js";

/** @param {string[]} refs */
const commits = (refs) =>
  refs.length > 0 && note(`It has commits on ${printable(refs.join(", "))}.`);

/**
 * @param {string} workspace
 * @param {Fork} fork As it is shown.
 */
function offerDrop(workspace, { name, changed, refs }) {
  const force = changed + refs.length > 0;
  const set = { workspace, fork: name };
  confirmation(
    `Drop the fork ${printable(name)}`,
    "Drop",
    () => call("drop_fork", { ...set, force }).then(() => toast(`Dropped ${printable(name)}.`)),
    force
      ? h(
          "p",
          "warning",
          "This work was never applied. It will be lost, and can't be brought back.",
        )
      : h("p", "", "It has no work that the real tree lacks."),
    changed > 0 && changes(set, { showsDiff: false }),
    commits(refs),
  );
}

/**
 * @param {string} workspace
 * @returns {Component<Fork>}
 */
function forkCard(workspace) {
  const [heading, body] = [h("header"), h("div", "body")];
  const update = (/** @type {Fork} */ it) => {
    const facts = [
      formatTime(it.time * 1000),
      it.parent && `from ${printable(it.parent)}`,
      size(it.bytes),
    ];
    redraw(heading, [facts, it.in_use, it.changed], () => [
      h("h2", "", printable(it.name)),
      it.changed > 0 && h("span", "tag", pluralize(it.changed, "change")),
      it.in_use && h("span", "tag good", "in use"),
      h("small", "", facts.filter(Boolean).join(" · ")),
    ]);
    redraw(body, [it.time, it.changed, it.changed_ms, it.refs, it.error], () => {
      const set = { workspace, fork: it.name };
      const hasWork = it.changed + it.refs.length > 0;
      const apply = hasWork ? [button("Apply…", () => offerApply(set), "primary")] : [];
      const actions = [...apply, button("Drop…", () => offerDrop(workspace, it), "danger")];
      return [
        it.changed > 0
          ? changes(set, { showsDiff: true }, ...actions)
          : h("div", "actions", ...actions),
        commits(it.refs),
        it.error
          ? h("p", "warning", printable(it.error))
          : !hasWork && note("It has nothing to apply."),
      ];
    });
  };
  return { node: h("article", "fork", heading, body), update };
}

/**
 * @param {Scope} scope
 * @returns {Component<Fork[]>}
 */
export function forks({ workspace }) {
  const hint =
    "A fork is a private copy of the workspace. Run a command with --fork NAME to make one, then compare and apply it here.";
  const [empty, cards] = [emptyState("No forks", hint), h("div", "forks")];
  const show = list(
    cards,
    (/** @type {Fork} */ it) => it.name,
    () => forkCard(workspace),
  );
  const update = (/** @type {Fork[]} */ all) => {
    empty.hidden = all.length > 0;
    show(all);
  };
  return { node: h("div", "", empty, cards), update };
}
