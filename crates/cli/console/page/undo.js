// Says what an undo would do, and does it if the person agrees.

import { ApiError, call } from "./connection.js";
import { button, dialog, fill, h, note, toast } from "./dom.js";
import { planRemarks, plannedChanges, plannedConflicts } from "./plan.js";
import { escapeInvisible, pluralize } from "./words.js";

const VERBS = { created: "restores", modified: "reverts", deleted: "removes" };

/**
 * @param {ChangeSet & {key?: string}} target With a key, only that file.
 * @param {string} subject The command, the file or the checkpoint.
 */
export async function offerUndo(target, subject) {
  const plan = () => call("undo", { ...target, dry_run: true });
  const first = await plan();
  const body = h("div", "body");
  const title = target.key ? "Undo this file" : target.run ? "Undo this run" : "Go back";
  const box = dialog(title, body);

  /**
   * @param {Undone} shown
   * @param {boolean} force
   */
  async function apply(shown, force) {
    const partial = shown.missing.length > 0 || (shown.conflicts.length > 0 && !force);
    // Only what was shown is undone, forced or left.
    const now = await plan();
    const extent = (/** @type {Undone} */ it) =>
      JSON.stringify([it.runs, it.conflicts, it.missing]);
    if (extent(now) !== extent(shown)) return present(now, true);
    const undone = await call("undo", { ...target, force, partial });
    const outcome = `Reverted ${pluralize(undone.changes.length, "change")}.`;
    if (undone.denials.length || undone.warnings.length > shown.warnings.length) {
      return fill(body, h("p", "", outcome), ...planRemarks(undone));
    }
    box.close();
    toast(outcome);
  }

  /** @param {Undone} shown */
  function present(shown, isNew = false) {
    const hasConflicts = shown.conflicts.length > 0;
    const isWhole = !hasConflicts && shown.missing.length === 0;
    const confirm = (/** @type {boolean} */ force) => () =>
      apply(shown, force).catch(async (error) => {
        if (error instanceof ApiError && error.code === "conflict") present(await plan(), true);
        else body.append(h("p", "warning", error.message));
      });
    fill(
      body,
      isNew &&
        h("p", "warning", "Nothing was undone, since more has changed meanwhile. Look again."),
      h("pre", "command", escapeInvisible(subject)),
      plannedConflicts(
        "Conflicts: somebody else changed these too",
        "Lines with − are as the run left them, and lines with + are as they are now.",
        target,
        shown.conflicts,
      ),
      plannedChanges(isWhole ? "What the undo does" : "The rest", shown.changes, VERBS),
      ...planRemarks({
        ...shown,
        left_out: shown.left_out.filter((it) => !shown.conflicts.includes(it.path)),
      }),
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
