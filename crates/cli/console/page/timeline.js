// One page of activities, the latest first.

import { activity } from "./activity.js";
import { h, list } from "./dom.js";
import { pager } from "./route.js";

/**
 * @param {Scope} scope
 * @param {Route} route
 * @returns {Component<Page>}
 */
export function timeline(scope, route) {
  const [title, hint] =
    route.only === "changes"
      ? [
          "No files have changed",
          "What a command or a file tool changes shows here as a diff, which you can undo.",
        ]
      : [
          "No commands here",
          "Each command appears as it starts, with its output, its changes and what it was refused.",
        ];
  const empty = h("div", "empty", h("h2", "", title), h("p", "", hint));
  const [rows, pages] = [h("div", "rows"), pager(route)];
  /** @type {Set<string>} */
  const undone = new Set();
  const show = list(
    rows,
    (/** @type {Activity} */ it) => it.id,
    (it, index) =>
      activity(it, {
        scope,
        undone,
        showsDiff: route.only === "changes",
        isOpen: index === 0 || it.state === "running",
      }),
  );
  const update = (/** @type {Page} */ page) => {
    undone.clear();
    // An undo that was itself undone counts for nothing.
    for (const { id, undoes } of page.activities) if (undoes && !undone.has(id)) undone.add(undoes);
    empty.hidden = page.activities.length > 0;
    show(page.activities);
    // Rows that opened by themselves give way to later ones.
    for (const row of [...rows.querySelectorAll(":scope > [data-unasked]:not(.running)")].slice(
      2,
    )) {
      if (row instanceof HTMLDetailsElement && !row.matches(":hover")) row.open = false;
    }
    pages.update(page);
  };
  return { node: h("div", "", empty, rows, pages.node), update };
}
