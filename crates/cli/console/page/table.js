// The rows of a CSV or TSV file as a table.

import { h, note } from "./dom.js";
import { escapeInvisible } from "./words.js";

const MAX_COLUMNS = 60;
/** With either decimal sign. */
const NUMBER = /^\s*([-+]?\d[\d.,]*(e[-+]?\d+)?\s?%?)?\s*$/i;

/** @param {string[][]} all The first is the heading. */
export function table(all) {
  const [heading = [], ...rows] = all;
  const isNumber = heading
    .slice(0, MAX_COLUMNS)
    .map((_, at) => rows.every((row) => NUMBER.test((row[at] ?? "").slice(0, 100))));
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    h(
      "tr",
      "",
      ...cells
        .slice(0, MAX_COLUMNS)
        .map((cell, at) => h(tag, isNumber[at] ? "number" : "", escapeInvisible(cell))),
    );
  const body = rows.map((row) => line("td", row));
  return [
    h("table", "", h("thead", "", line("th", heading)), h("tbody", "", ...body)),
    all.some((row) => row.length > MAX_COLUMNS) &&
      note(`These are its first ${MAX_COLUMNS} columns.`),
  ];
}
