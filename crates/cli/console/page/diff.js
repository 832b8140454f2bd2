// One file's difference, a part at a time.

import { button, h, note } from "./dom.js";
import { escapeInvisible } from "./words.js";

/** @param {FileDiff} diff */
export const lineCounts = ({ added, removed }) => [
  added > 0 && h("span", "created", `+${added}`),
  removed > 0 && h("span", "deleted", `−${removed}`),
];

/**
 * @param {FileDiff} first
 * @param {(offset: number) => Promise<FileDiff | undefined>} load Gives a later part.
 */
export function diffLines(first, load) {
  const lines = h("div", "lines");
  const more = button("", async () => draw(await load(lines.childElementCount)), "quiet");
  let digits = 2;
  function draw(/** @type {FileDiff | undefined} */ part) {
    for (const { kind, old, new: next, text } of part?.lines ?? []) {
      const numbers = [old, next].map((number) => String(number ?? ""));
      digits = Math.max(digits, ...numbers.map((it) => it.length));
      const content = h("span", "", escapeInvisible(text));
      lines.append(h("div", kind, ...numbers.map((it) => h("i", "", it)), content));
    }
    lines.style.setProperty("--digits", `${digits}`);
    const left = (part?.total ?? 0) - lines.childElementCount;
    Object.assign(more, { textContent: `${left} more lines`, hidden: left <= 0 });
  }
  draw(first);
  return first.total ? h("div", "diff", lines, more) : note("Its content is the same.");
}
