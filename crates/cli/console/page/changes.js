// The files that a run or a fork changed, or all runs since a checkpoint.

import { openArtifact } from "./artifact.js";
import { callInTurn, coalesced } from "./connection.js";
import { diffLines, lineCounts } from "./diff.js";
import { button, failure, fill, h } from "./dom.js";
import { expandable, kindOf, pathOf, remarksOn } from "./file.js";
import { offerUndo } from "./undo.js";
import { printable } from "./words.js";

const COUNTED = ["deleted", "renamed", "modified", "created"];
/** "Show diff" opens the files of one part of the list until so many lines are drawn. */
const UNASKED_LINES = 1500;

/**
 * @typedef {object} ChangesOptions
 * @property {boolean} showsDiff
 * @property {string} [undo] What an undo would revert. Without it, none is offered.
 * @property {Row["reverted"]} [reverted]
 */

/**
 * @param {ChangeSet} set
 * @param {ChangedPath} file
 * @param {ChangesOptions & {isAlone: boolean}} options
 */
function fileItem(set, file, options) {
  const { undo, reverted, isAlone } = options;
  const [name, counts] = [pathOf(file), h("span", "counts")];
  const part = async (/** @type {number} */ offset) =>
    (await callInTurn("diff", { ...set, keys: [file.key], offset }))[0];
  /** @type {FileDiff | undefined} */
  let first;
  const know = (/** @type {FileDiff | undefined} */ diff) => {
    if (diff) fill(counts, ...lineCounts((first = diff)));
  };
  const { toggle, content, show } = expandable(name, async () => {
    // A part of a repository is no use without the rest.
    const inner = {
      ...options,
      showsDiff: false,
      undo: /(^|\/)\.git$/i.test(file.path) ? "" : undo,
    };
    if (file.entries) return fileList(set, inner, file.key).node;
    if (!first) know(await part(0));
    return first ? diffLines(first, part) : h("div");
  });
  /** @type {(label: string, action: () => unknown) => HTMLElement} */
  const offer = (label, action) =>
    Object.assign(button(label, action, "quiet"), {
      ariaLabel: `${label} ${printable(file.path)}`,
    });
  const isReverted = reverted && (reverted.only?.includes(file.path) ?? true);
  const line = h(
    "div",
    "file",
    h("span", `kind ${kindOf(file)}`, kindOf(file)),
    file.folder && !file.entries ? h("code", "", name) : toggle,
    counts,
    h("small", "", remarksOn(file)),
    isReverted && reverted.only && h("span", "tag", "undone"),
    file.artifact && offer("Open", () => openArtifact(set, file)),
    undo &&
      !isReverted &&
      !isAlone &&
      offer("Undo", () => offerUndo({ ...set, key: file.key }, name)),
  );
  return { file, node: h("li", "", line, content), know, show };
}

/**
 * @param {ChangeSet} set
 * @param {ChangesOptions} options
 * @param {string} [folder] The key of a summed-up folder, to list what is in it.
 */
function fileList(set, options, folder) {
  const [list, totals, problem] = [h("ul", "files"), h("small"), h("div")];
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by path",
    ariaLabel: "Filter by path",
    hidden: true,
  });
  const more = button("", () => load(items.length), "quiet");
  /** @type {ReturnType<typeof fileItem>[]} */
  let items = [];
  let { showsDiff } = options;

  /** @param {typeof items} some */
  async function showDiffs(some) {
    const files = some.filter(({ file }) => !file.folder);
    const keys = files.map(({ file }) => file.key);
    const diffs = showsDiff && keys.length ? await callInTurn("diff", { ...set, keys }) : [];
    let drawn = 0;
    files.forEach(({ know, show }, at) => {
      const count = diffs[at]?.lines.length ?? 0;
      know(diffs[at]);
      // A small diff is shown however much came before it.
      void show(showsDiff && count > 0 && (count < 30 || (drawn += count) <= UNASKED_LINES));
    });
  }

  /** @param {number} offset */
  async function load(offset) {
    const query = { ...set, folder, filter: filter.value, offset };
    const { files, counts } = await callInTurn("files", query);
    const total = counts.reduce((sum, count) => sum + count);
    const isAlone = total === 1 && !folder && !filter.value;
    const added = files.map((file) => fileItem(set, file, { ...options, isAlone }));
    items = [...items.slice(0, offset), ...added];
    if (!offset) fill(list);
    list.append(...added.map((it) => it.node));
    Object.assign(more, {
      textContent: `${total - items.length} more files`,
      hidden: total <= items.length,
    });
    filter.hidden &&= more.hidden;
    const each = counts.flatMap((count, at) => (count ? [`${count} ${COUNTED[at]}`] : []));
    totals.textContent = !total ? "No files" : filter.hidden ? "" : each.join(", ");
    if (showsDiff) await showDiffs(added);
  }

  const reload = coalesced(() =>
    load(0).then(
      () => fill(problem),
      (error) => fill(problem, failure(error)),
    ),
  );
  [filter.oninput, more.hidden] = [reload, true];
  void reload();
  return {
    node: h("div", "listing", h("div", "totals", totals, filter), list, more, problem),
    showDiffs: (/** @type {boolean} */ isShown) => ((showsDiff = isShown), showDiffs(items)),
  };
}

/**
 * @param {ChangeSet} set
 * @param {ChangesOptions} options
 * @param {Node[]} actions
 */
export function changes(set, options, ...actions) {
  const { undo, reverted } = options;
  const files = fileList(set, options);
  const show = button("", () => {
    const isShown = show.ariaExpanded !== "true";
    label(isShown);
    return files.showDiffs(isShown);
  });
  function label(/** @type {boolean} */ isShown) {
    show.ariaExpanded = String(isShown);
    show.textContent = isShown ? "Hide diff" : "Show diff";
  }
  label(options.showsDiff);
  const canUndo = undo && set.run && !(reverted && !reverted.only);
  const whole = canUndo && button("Undo…", () => offerUndo(set, undo));
  return h("div", "changes", h("div", "actions", show, whole, ...actions), files.node);
}
