// Tables, and the CSV and TSV that fill them.

import { h, note } from "./dom.js";
import { escapeInvisible } from "./words.js";

const [MAX_ROWS, MAX_COLUMNS] = [500, 60];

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
        .slice(0, MAX_COLUMNS)
        .map((cell, at) => h(tag, isNumber[at] ? "number" : "", ...content(cell))),
    );
  const body = rows.slice(0, MAX_ROWS).map((row) => line("td", row));
  return [
    h("table", "", h("thead", "", line("th", heading)), h("tbody", "", ...body)),
    rows.length > MAX_ROWS && note(`These are its first ${MAX_ROWS} rows.`),
    heading.length > MAX_COLUMNS && note(`These are its first ${MAX_COLUMNS} columns.`),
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
    if (!end || rows.length > MAX_ROWS + 1) break;
    if (end !== separator) rows.push([]);
  }
  return table(rows, (cell) => [escapeInvisible(cell)]);
}
