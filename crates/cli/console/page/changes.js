// The files that one run changed.

import { openArtifact } from "./artifact.js";
import { ApiError, call } from "./connection.js";
import { changeRow, diff } from "./diff.js";
import { button, fill, h, note } from "./dom.js";
import { offerUndo } from "./undo.js";
import { printable } from "./words.js";

/** @param {unknown} error */
function explainError(error) {
  if (!(error instanceof ApiError && error.code === "not_found")) return error;
  return new Error("This run is no longer kept. `--history-runs` sets how many are.");
}

/**
 * @param {Activity} activity
 * @param {Scope} scope
 * @param {boolean} showsDiff
 */
export function changes({ id, changes, more_changes }, { workspace }, showsDiff) {
  const kept = { workspace, run: id };
  /** @type {(label: string, action: () => Promise<unknown>, className?: string) => HTMLButtonElement} */
  const offer = (label, action, className) =>
    button(label, () => action().catch((error) => Promise.reject(explainError(error))), className);
  const rows = changes.map((change) => {
    const open =
      change.artifact && offer("Open", () => openArtifact(kept, change, changes), "quiet");
    if (open) open.ariaLabel = `Open ${printable(change.path)}`;
    return changeRow(change, open);
  });
  const lines = h("div");
  async function toggle() {
    const isShown = show.ariaExpanded !== "true";
    show.ariaExpanded = String(isShown);
    show.textContent = isShown ? "Hide diff" : "Show diff";
    lines.hidden = !isShown;
    if (!isShown || lines.querySelector(".diff")) return;
    await call("diff", kept).then(
      (answer) =>
        fill(
          lines,
          ...diff(answer.diff),
          answer.cut &&
            note(`The rest is too long to show here: \`stockade diff ${id}\` prints it.`),
        ),
      (error) => fill(lines, note(/** @type {Error} */ (explainError(error)).message)),
    );
  }
  const show = button("Show diff", toggle);
  if (showsDiff) void toggle();
  return h(
    "div",
    "changes",
    h(
      "ul",
      "files",
      ...rows,
      more_changes > 0 && h("li", "", h("small", "", `and ${more_changes} more`)),
    ),
    h(
      "div",
      "actions",
      show,
      offer("Undo…", () => offerUndo(kept)),
    ),
    lines,
  );
}
