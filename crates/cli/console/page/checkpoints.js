// A workspace's checkpoints: making one, seeing what has changed since, and going back.

import { changes } from "./changes.js";
import { call } from "./connection.js";
import { button, confirmation, emptyState, fill, h, list, note, toast } from "./dom.js";
import { offerUndo } from "./undo.js";
import { formatTime, printable } from "./words.js";

/**
 * @param {string} workspace
 * @param {Checkpoint} checkpoint
 */
function checkpointItem(workspace, { name, time, lost }) {
  const [set, since] = [{ workspace, since: name }, h("div")];
  const undo = `Every run since the checkpoint ${printable(name)}`;
  const compare = button("Changes since", () => {
    compare.ariaExpanded = String(!since.hasChildNodes());
    fill(since, !since.hasChildNodes() && changes(set, { showsDiff: true, undo }));
  });
  const back = button("Go back…", () => (fill(since), offerUndo(set, undo)));
  const forget = () => call("remove_checkpoint", { workspace, name });
  const loss = "No file changes. The runs that only it needed can be dropped from the history.";
  const title = `Remove the checkpoint ${printable(name)}`;
  const remove = button(
    "Remove…",
    () => confirmation(title, "Remove", forget, h("p", "", loss)),
    "danger",
  );
  const line = h(
    "div",
    "line",
    h("b", "", printable(name)),
    h("small", "", formatTime(time * 1000)),
    h("div", "actions", !lost && compare, !lost && back, remove),
  );
  const why = lost && note("Runs since it were dropped for room, so there is no way back to it.");
  return { node: h("article", "item checkpoint", line, why, since) };
}

/**
 * @param {Scope} scope
 * @returns {Component<Checkpoint[]>}
 */
export function checkpoints({ workspace }) {
  const hint =
    "A checkpoint names the present, so that you can later undo every run since in one step.";
  const [empty, rows] = [emptyState("No checkpoints", hint), h("div", "rows")];
  const show = list(
    rows,
    (/** @type {Checkpoint} */ it) => JSON.stringify(it),
    (it) => checkpointItem(workspace, it),
  );
  const field = h("input", {
    placeholder: "Name",
    ariaLabel: "Checkpoint name",
    maxLength: 100,
    required: true,
  });
  const form = h("form", "actions", field, h("button", "", "Make a checkpoint"));
  /** @type {Checkpoint[]} */
  let known = [];
  form.onsubmit = (event) => {
    event.preventDefault();
    const name = field.value.trim();
    // The command would move it, and so lose the way back to its old place.
    if (known.some((it) => it.name === name))
      return toast(new Error("That name is taken. Use another, or remove the checkpoint first."));
    call("checkpoint", { workspace, name }).then(() => form.reset(), toast);
  };
  const update = (/** @type {Checkpoint[]} */ all) => {
    [known, empty.hidden] = [all, all.length > 0];
    show(all.toReversed());
  };
  return { node: h("div", "body", form, empty, rows), update };
}
