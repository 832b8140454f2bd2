// Tables, and the CSV and TSV that fill them.

import { h, note } from "./dom.js";
import { visible } from "./words.js";

const [MOST_ROWS, MOST_COLUMNS] = [500, 60];

/**
 * @param {string[][]} rows The first is the heading.
 * @param {(text: string) => import("./dom.js").Child[]} content
 */
export function table([heading = [], ...rows], content) {
  const isNumber = heading.map((_, at) =>
    rows.every((row) => !Number.isNaN(Number(row[at] ?? ""))),
  );
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    h(
      "tr",
      "",
      ...cells
        .slice(0, MOST_COLUMNS)
        .map((cell, at) => h(tag, isNumber[at] ? "number" : "", ...content(cell))),
    );
  const body = rows.slice(0, MOST_ROWS).map((row) => line("td", row));
  return [
    h("table", "", h("thead", "", line("th", heading)), h("tbody", "", ...body)),
    rows.length > MOST_ROWS && note(`These are its first ${MOST_ROWS} rows.`),
    heading.length > MOST_COLUMNS && note(`These are its first ${MOST_COLUMNS} columns.`),
  ];
}

/**
 * @param {string} text
 * @param {"," | "\t"} separator
 */
export function delimited(text, separator) {
  const field = new RegExp(
    `(?:"((?:[^"]|"")*)"|([^${separator}\\n]*?))(${separator}|\\r?\\n|$)`,
    "gy",
  );
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, inQuotes, bare = "", end] of text.replace(/\r?\n$/, "").matchAll(field)) {
    rows.at(-1)?.push(inQuotes?.replaceAll('""', '"') ?? bare);
    if (!end || rows.length > MOST_ROWS + 1) break;
    if (end !== separator) rows.push([]);
  }
  return table(rows, (cell) => [visible(cell)]);
}
