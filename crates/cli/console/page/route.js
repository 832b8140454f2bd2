// What is on show is in the address, so that Back, reloading and a second tab work.

import { h, redraw } from "./dom.js";

/** @type {Record<Tab, string>} */
export const TABS = {
  all: "Timeline",
  changes: "Changes",
  denials: "Denials",
  grants: "Grants",
  checkpoints: "Checkpoints",
  forks: "Forks",
};

/** @returns {Route} */
export function currentRoute() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const only = fields.get("only") ?? "";
  return {
    session: fields.get("session") ?? undefined,
    workspace: fields.get("workspace") ?? undefined,
    only: Object.hasOwn(TABS, only) ? /** @type {Tab} */ (only) : "all",
    search: fields.get("search") ?? undefined,
    run: fields.get("run") ?? undefined,
    page: Math.abs(Math.trunc(Number(fields.get("page")))) || undefined,
  };
}

/**
 * The address of one row. A listed run's id means nothing once that has ended.
 * @param {Scope} scope
 * @param {string} run
 */
export const rowHref = ({ session, workspace }, run) =>
  href(session?.kind === "session" ? { session: session.session, run } : { workspace, run });

/** @param {Partial<Route>} route */
export function href(route) {
  const given = Object.entries(route).filter(
    ([name, value]) => value && !(name === "only" && value === "all"),
  );
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Links to the other pages.
 * @param {Route} route
 * @returns {Required<Component<Page>>}
 */
export function pager(route) {
  const node = h("nav", { className: "pager", ariaLabel: "Pages" });
  const update = (/** @type {Page} */ { older }) =>
    redraw(node, older, () => [
      !!route.page && h("a", { href: href({ ...route, page: 0 }) }, "Latest"),
      !!older && h("a", { href: href({ ...route, page: older }) }, "Older"),
    ]);
  return { node, update };
}
