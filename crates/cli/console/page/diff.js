// How changes are shown: a row for each path, and a unified diff, file by file.

import { button, h, note } from "./dom.js";
import { escapeInvisible, pluralize, printable, size } from "./words.js";

/** How many lines of a file are drawn at a press, and of all files unasked. */
const STEP = 400;
const UNASKED = 1500;
const MAX_FILES = 300;

/** @typedef {{name: string, rows: [string, string, string, string][], added: number, removed: number}} FileDiff */

/** @param {string} text */
function parse(text) {
  /** @type {FileDiff[]} */
  const files = [];
  let [old, next, isInHunk] = [0, 0, false];
  for (const line of text.split("\n").slice(0, -1)) {
    const file = files.at(-1);
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (line.startsWith("diff --git ")) {
      // Both names are the same but for their prefixes.
      const name = line.slice(11 + (line.length - 10) / 2).replace(/^("?)b\//, "$1");
      files.push({ name, rows: [], added: 0, removed: 0 });
      isInHunk = false;
    } else if (!file || line.startsWith("Changes inside ")) {
      files.push({ name: line, rows: [], added: 0, removed: 0 });
    } else if (hunk) {
      [old, next, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      file.rows.push(["remark", "", "", line]);
    } else if (!isInHunk || line[0] === "\\") {
      if (!/^(--- |\+\+\+ |(new|deleted) file mode 100644)/.test(line))
        file.rows.push(["remark", "", "", line]);
    } else if (line[0] === "+") {
      file.added += 1;
      file.rows.push(["added", "", `${next++}`, line]);
    } else if (line[0] === "-") {
      file.removed += 1;
      file.rows.push(["removed", `${old++}`, "", line]);
    } else {
      file.rows.push(["", `${old++}`, `${next++}`, line]);
    }
  }
  return files;
}

/**
 * @param {FileDiff} file
 * @param {boolean} open
 */
function section({ name, rows, added, removed }, open) {
  const lines = h("div", "lines");
  const more = button("", draw, "quiet");
  function draw() {
    const from = lines.childElementCount;
    for (const [kind, old, next, text] of rows.slice(from, from + STEP)) {
      lines.append(
        h("div", kind, h("i", "", old), h("i", "", next), h("span", "", escapeInvisible(text))),
      );
    }
    more.textContent = `${rows.length - lines.childElementCount} more lines`;
    more.hidden = lines.childElementCount === rows.length;
  }
  const summary = h(
    "summary",
    "",
    h("code", "", escapeInvisible(name)),
    added > 0 && h("span", "created", `+${added}`),
    removed > 0 && h("span", "deleted", `−${removed}`),
  );
  const node = h("details", { className: "diff", open }, summary, lines, more);
  node.addEventListener("toggle", draw, { once: true });
  return node;
}

/** @param {string} text */
export function diff(text) {
  const files = parse(text);
  let drawn = 0;
  return [
    ...files
      .slice(0, MAX_FILES)
      .map((file) => section(file, (drawn += Math.min(STEP, file.rows.length)) <= UNASKED)),
    files.length > MAX_FILES &&
      note(`\`stockade diff\` prints the other ${files.length - MAX_FILES} files.`),
    !text && note("There are no lines to compare."),
  ];
}

/**
 * @param {Change} change
 * @param {Node | false} action
 * @param {string} verb
 */
export function changeRow(change, action = false, verb = change.kind) {
  const remarks = [
    change.bytes != null && size(change.bytes),
    change.entries != null && `${pluralize(change.entries, "path")} inside`,
    change.overlapped && "another job was running",
    change.left_out && `left out of undo: ${change.left_out}`,
  ];
  return h(
    "li",
    "",
    h("span", `kind ${change.kind}`, verb),
    h("code", "", printable(change.path) + (change.folder ? "/" : "")),
    h("small", "", remarks.filter(Boolean).join(", ")),
    action,
  );
}
