// Says what an undo would do, and does it if the person agrees.

import { ApiError, call } from "./connection.js";
import { changeRow } from "./diff.js";
import { button, dialog, fill, h, note, toast } from "./dom.js";
import { escapeInvisible, pluralize, printable } from "./words.js";

const MAX_ROWS = 200;
const MAX_CHARACTERS = 20_000;
const VERBS = { created: "restores", modified: "reverts", deleted: "removes" };

/**
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function part(title, rows, className = "") {
  const more = rows.length > MAX_ROWS && h("li", "", `and ${rows.length - MAX_ROWS} more`);
  return (
    rows.length > 0 &&
    h("section", className, h("h3", "", title), h("ul", "files", ...rows.slice(0, MAX_ROWS), more))
  );
}

/** @type {(path: string, why?: string) => HTMLElement} */
const row = (path, why = "") =>
  h("li", "", h("code", "", printable(path)), h("small", "", printable(why)));

/** @param {Undone} undone */
const remarks = ({ left_out, denials, warnings }) => [
  part(
    "Left as they are",
    left_out.map((it) => row(it.path, it.reason)),
  ),
  part(
    "Moved to quarantine",
    denials.map((it) => row(it.target, it.rule)),
  ),
  ...warnings.map((warning) => h("p", "warning", `Warning: ${printable(warning)}.`)),
];

/** @param {RunRef} kept */
export async function offerUndo(kept) {
  const plan = () => call("undo", { ...kept, dry_run: true, force: false, partial: false });
  const first = await plan();
  const body = h("div", "body");
  const box = dialog("Undo this run", body);

  /**
   * @param {Undone} shown
   * @param {boolean} force
   */
  async function apply(shown, force) {
    const partial = shown.missing.length > 0 || (shown.conflicts.length > 0 && !force);
    // Only what was shown is forced or left.
    const now = force || partial ? await plan() : shown;
    const isNew = now.conflicts.some((path) => !shown.conflicts.includes(path));
    if (isNew || now.missing.length > shown.missing.length) return present(now);
    const undone = await call("undo", { ...kept, dry_run: false, force, partial });
    const outcome = `Reverted ${pluralize(undone.changes.length, "change")}.`;
    if (undone.denials.length || undone.warnings.length > shown.warnings.length) {
      return fill(body, h("p", "", outcome), ...remarks(undone));
    }
    box.close();
    toast(outcome);
  }

  /** @param {Undone} shown */
  function present(shown) {
    const hasConflicts = shown.conflicts.length > 0;
    const isWhole = !hasConflicts && shown.missing.length === 0;
    const confirm = (/** @type {boolean} */ force) => () =>
      apply(shown, force).catch(async (error) => {
        if (error instanceof ApiError && error.code === "conflict") present(await plan());
        else body.append(h("p", "warning", error.message));
      });
    fill(
      body,
      h("pre", "command", escapeInvisible(shown.command)),
      part(
        "Conflicts: somebody else changed these too",
        shown.conflicts.map((path) => row(path)),
        "warning",
      ),
      hasConflicts &&
        h("pre", "command", escapeInvisible(shown.conflict_diff.slice(0, MAX_CHARACTERS))),
      part(
        isWhole ? "What the undo does" : "The rest",
        shown.changes.map((change) => changeRow(change, false, VERBS[change.kind])),
      ),
      ...remarks(shown),
      shown.changes.length === 0 && !hasConflicts
        ? note("There is nothing left to revert.")
        : h(
            "div",
            "actions",
            shown.changes.length > 0 &&
              button(isWhole ? "Undo" : "Undo the rest", confirm(false), "primary"),
            hasConflicts && button("Undo, overwriting the conflicts", confirm(true), "danger"),
            note("An undo can be undone too."),
          ),
    );
  }
  present(first);
}
