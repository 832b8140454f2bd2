// A changed path's line in a list.

import { button, failure, fill, h } from "./dom.js";
import { pluralize, printable, size } from "./words.js";

/** @param {Change} change */
export const remarksOn = (change) =>
  [
    change.bytes != null && size(change.bytes),
    change.entries != null && `${pluralize(change.entries, "path")} inside`,
    change.overlapped && "another job was running",
    change.left_out && `left out of undo: ${change.left_out}`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {ChangedPath} file */
export const kindOf = ({ kind, renamed_from }) => (renamed_from ? "renamed" : kind);

/** @param {Change & {renamed_from?: string | null}} change */
export const pathOf = ({ path, folder, renamed_from }) =>
  `${renamed_from ? `${printable(renamed_from)} → ` : ""}${printable(path)}${folder ? "/" : ""}`;

/**
 * A path that opens to something, which is loaded when it first does.
 * @param {string} path
 * @param {() => Promise<Node>} load
 */
export function expandable(path, load) {
  const content = h("div", { className: "content", hidden: true });
  const toggle = button(h("code", "", path), () => show(Boolean(content.hidden)), "quiet");
  let isLoaded = false;
  /** @param {boolean} isShown */
  async function show(isShown) {
    [toggle.ariaExpanded, content.hidden] = [String(isShown), !isShown];
    if (!isShown || isLoaded) return;
    isLoaded = true;
    fill(content, await load().catch((error) => ((isLoaded = false), failure(error))));
  }
  toggle.ariaExpanded = "false";
  return { toggle, content, show };
}
