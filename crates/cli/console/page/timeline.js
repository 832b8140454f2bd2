// One page of rows, the latest first.

import { activity } from "./activity.js";
import { emptyState, h, list } from "./dom.js";
import { href, pager } from "./route.js";
import { nothingFound } from "./search.js";

/** @type {[string, string]} */
const NO_CHANGES = [
  "No files have changed",
  "What a command or a file tool changes shows here as a diff, which you can undo.",
];
/** @type {[string, string]} */
const NO_COMMANDS = [
  "No commands here",
  "Each command appears as it starts, with its output, its changes and what it was refused.",
];

/**
 * @param {Scope} scope
 * @param {Route} route
 * @returns {Component<Page>}
 */
export function timeline(scope, route) {
  const showsDiff = route.only === "changes";
  const empty = emptyState(...(nothingFound(route) ?? (showsDiff ? NO_CHANGES : NO_COMMANDS)));
  const back =
    route.run && h("a", { className: "back", href: href({ ...route, run: "" }) }, "All rows");
  const [rows, pages] = [h("div", "rows"), pager(route)];
  const show = list(
    rows,
    (/** @type {Row} */ it) => it.id,
    (it, index) =>
      activity(it, {
        scope,
        showsDiff,
        isOpen: (index === 0 && !route.search) || it.state === "running",
      }),
  );
  const update = (/** @type {Page} */ page) => {
    empty.hidden = page.rows.length > 0;
    show(page.rows);
    // Rows that opened by themselves give way to later ones.
    const unasked = [...rows.querySelectorAll(":scope > [data-unasked]:not(.running)")];
    for (const row of unasked.slice(2)) {
      if (row instanceof HTMLDetailsElement && !row.matches(":hover")) row.open = false;
    }
    pages.update(page);
  };
  return { node: h("div", "", back, empty, rows, pages.node), update };
}
