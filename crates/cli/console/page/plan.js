// The parts of a dialog that says what an undo or an apply would do.

import { callInTurn } from "./connection.js";
import { diffLines } from "./diff.js";
import { button, h, note } from "./dom.js";
import { expandable, pathOf, remarksOn } from "./file.js";
import { printable } from "./words.js";

const STEP = 100;
/** So many conflicts show their difference unasked. */
const OPEN_CONFLICTS = 5;

/**
 * A titled list, of which a long one is drawn a part at a time.
 * @template T
 * @param {string} title
 * @param {T[]} items
 * @param {(item: T, index: number) => HTMLElement} draw
 */
export function planPart(title, items, draw, className = "") {
  const [list, more] = [h("ul", "files"), button("", add, "quiet")];
  function add() {
    const from = list.childElementCount;
    list.append(...items.slice(from, from + STEP).map((item, at) => draw(item, from + at)));
    const left = items.length - list.childElementCount;
    Object.assign(more, { textContent: `${left} more`, hidden: !left });
  }
  add();
  return items.length > 0 && h("section", className, h("h3", "", title), list, more);
}

/** @type {(name: string, remark: string, verb?: Node) => HTMLElement} */
export const planLine = (name, remark, verb) =>
  h("li", "", h("div", "file", verb, h("code", "", name), h("small", "", printable(remark))));

/**
 * What would be lost comes first.
 * @param {string} title
 * @param {Change[]} changes
 * @param {Record<Change["kind"], string>} verbs
 */
export function plannedChanges(title, changes, verbs) {
  const sorted = changes.toSorted((a, b) => +(a.kind === "created") - +(b.kind === "created"));
  return planPart(title, sorted, (it) =>
    planLine(pathOf(it), remarksOn(it), h("span", `kind ${it.kind}`, verbs[it.kind])),
  );
}

/**
 * @param {string} title
 * @param {string} legend What the signs of a line mean.
 * @param {ChangeSet} set
 * @param {string[]} paths
 */
export function plannedConflicts(title, legend, set, paths) {
  const draw = (/** @type {string} */ path, /** @type {number} */ index) => {
    const part = (/** @type {number} */ offset) => callInTurn("conflict", { ...set, path, offset });
    const { toggle, content, show } = expandable(printable(path), async () => {
      const first = await part(0);
      return first.total ? diffLines(first, part) : note("There are no lines to compare.");
    });
    void show(index < OPEN_CONFLICTS);
    return h("li", "", h("div", "file", toggle), content);
  };
  const section = planPart(title, paths, draw, "warning");
  if (section) section.firstElementChild?.after(note(legend));
  return section;
}

/** @param {Pick<Undone, "left_out" | "denials"> & {warnings?: string[]}} outcome */
export const planRemarks = ({ left_out, denials, warnings = [] }) => [
  planPart("Left as they are", left_out, (it) => planLine(printable(it.path), it.reason)),
  planPart("Moved to quarantine", denials, (it) => planLine(printable(it.target), it.rule)),
  ...warnings.map((warning) => h("p", "warning", `Warning: ${printable(warning)}.`)),
];
