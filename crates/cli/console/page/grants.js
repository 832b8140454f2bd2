// The grants that are in effect: those that are remembered, and a session's own.

import { call } from "./connection.js";
import { button, emptyState, h, redraw, toast } from "./dom.js";
import { printable, shellQuote } from "./words.js";

/**
 * @param {string} workspace
 * @param {RememberedGrant} grant
 */
function savedItem(workspace, grant) {
  const text = printable(`${grant.kind} ${grant.target}`.trim());
  const remove = async () => {
    const { warnings } = await call("forget", { workspace, grant });
    toast([`Removed ${text}.`, ...warnings.map(printable)].join(" "));
  };
  const action = Object.assign(button("Remove", remove, "danger"), { ariaLabel: `Remove ${text}` });
  return grantItem(text, action);
}

/** @type {(text: string, action?: Node) => HTMLElement} */
const grantItem = (text, action) =>
  h("article", "item grant", h("div", "line", h("code", "", text), h("div", "actions", action)));

/** @type {(title: string, items: Node[]) => HTMLElement | false} */
const grantGroup = (title, items) =>
  items.length > 0 && h("section", "group", h("h2", "", title), h("div", "rows", ...items));

/**
 * @param {Scope} scope
 * @returns {Component<Grants>}
 */
export function grants(scope) {
  const hint = "What you always allow is listed here, where you can remove it again.";
  const [node, { workspace }] = [h("div"), scope];
  // Setting the approval policy makes a session forget them.
  const askAgain = button("Ask about these again", async () => {
    const { session } = scope;
    if (session) await call("policy", { session: session.session, approval: session.approval });
  });
  const update = (/** @type {Grants} */ { saved, own, calls }) => {
    const savedFor = (/** @type {RememberedGrant["scope"]} */ place) =>
      saved.filter((it) => it.scope === place).map((it) => savedItem(workspace, it));
    redraw(node, [saved, own, calls], () => [
      grantGroup("Always allowed in this repository", savedFor("repository")),
      grantGroup("Always allowed everywhere", savedFor("global")),
      grantGroup(
        "Until this session ends",
        own.map((it) => grantItem(printable(shellQuote(it)))),
      ),
      grantGroup(
        "Calls that this session makes without asking",
        calls.map((it) => grantItem(printable(it))),
      ),
      calls.length > 0 && askAgain,
      saved.length + own.length + calls.length === 0 && emptyState("No grants", hint),
    ]);
  };
  return { node, update };
}
