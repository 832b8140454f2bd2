// Says what applying a fork would do, and does it if the person agrees.

import { call } from "./connection.js";
import { button, dialog, fill, h, note, toast } from "./dom.js";
import { planLine, planPart, planRemarks, plannedChanges, plannedConflicts } from "./plan.js";
import { pluralize, printable } from "./words.js";

const VERBS = { created: "creates", modified: "changes", deleted: "deletes" };

/** @param {AppliedFork} applied */
const refs = ({ refs }) =>
  planPart("Branches and tags", refs, ({ name, id, instead_of }) =>
    planLine(
      printable(name),
      `at ${id.slice(0, 12)}${instead_of ? `, since ${instead_of} has moved on` : ""}`,
    ),
  );

/** @param {{workspace: string, fork: string}} target */
export async function offerApply(target) {
  const plan = () => call("apply_fork", { ...target, markers: false, dry_run: true });
  const first = await plan();
  const body = h("div", "body");
  const box = dialog(`Apply the fork ${printable(target.fork)}`, body);

  /** @param {AppliedFork} shown */
  async function apply(shown) {
    const now = await plan();
    if (JSON.stringify(now) !== JSON.stringify(shown)) return present(now, true);
    const markers = shown.conflicts.length > 0;
    const applied = await call("apply_fork", { ...target, markers, dry_run: false });
    const outcome = `Applied ${pluralize(applied.changes.length, "change")}.`;
    const isAsShown =
      !markers &&
      !applied.denials.length &&
      applied.left_out.length === shown.left_out.length &&
      applied.refs.every((it) => !it.instead_of);
    if (isAsShown) return (box.close(), toast(outcome));
    const open = planPart("Conflicts that are left to you", applied.conflicts, (path) =>
      planLine(printable(path), ""),
    );
    fill(body, h("p", "", outcome), open, refs(applied), ...planRemarks(applied));
  }

  /** @param {AppliedFork} shown */
  function present(shown, isNew = false) {
    const hasConflicts = shown.conflicts.length > 0;
    const confirm = () =>
      apply(shown).catch((error) => body.append(h("p", "warning", error.message)));
    fill(
      body,
      isNew &&
        h("p", "warning", "Nothing was applied, since more has changed meanwhile. Look again."),
      plannedConflicts(
        "Conflicts: the real tree changed these too",
        "Lines with − are the real tree's, and lines with + are the fork's.",
        target,
        shown.conflicts,
      ),
      plannedChanges(
        hasConflicts ? "The rest" : "What it does to the real tree",
        shown.changes,
        VERBS,
      ),
      refs(shown),
      ...planRemarks(shown),
      shown.changes.length + shown.refs.length === 0 && !hasConflicts
        ? note("There is nothing to apply.")
        : h(
            "div",
            "actions",
            hasConflicts
              ? button("Apply, marking the conflicts", confirm, "danger")
              : button("Apply", confirm, "primary"),
            note("An apply can be undone."),
          ),
    );
  }
  present(first);
}
