// The list of sessions and workspaces.

import { button, byId, h, redraw } from "./dom.js";
import { href } from "./route.js";
import { formatTime, printable, workspaceNames } from "./words.js";

const menu = byId("menu");
menu.onclick = () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true"));
byId("places").onclick = ({ target }) => {
  if (target instanceof Element && target.closest("a")) menu.ariaExpanded = "false";
};

/**
 * In the order in which they deserve a look.
 * @param {Overview} overview
 * @returns {Partial<Route>[]}
 */
export function places({ sessions, workspaces }) {
  const urgent = sessions.toSorted((a, b) => +b.live - +a.live || b.pending - a.pending);
  return [
    ...urgent.map(({ session }) => ({ session })),
    ...workspaces.map(({ workspace }) => ({ workspace })),
  ];
}

/**
 * @param {Overview} overview
 * @param {Route} route
 * @param {() => unknown} showMore
 */
export function showSidebar(overview, route, showMore) {
  const { sessions, more_sessions, workspaces } = overview;
  const nameOf = workspaceNames(overview);
  /**
   * @param {{session?: string, workspace: string, live: boolean, pending?: number}} place
   * @param {string} detail
   */
  const link = ({ session, workspace, live, pending }, detail) => {
    const isShown = session ? session === route.session : workspace === route.workspace;
    return h(
      "a",
      {
        href: href(session ? { session } : { workspace }),
        title: printable(workspace),
        ariaCurrent: isShown ? "page" : null,
      },
      h("span", live ? "dot live" : "dot"),
      h("span", "name", h("b", "", nameOf(workspace)), h("small", "", detail)),
      !!pending && h("span", { className: "count", title: "Waiting for approval" }, `${pending}`),
    );
  };
  const ofSession = (/** @type {Session} */ it) =>
    link(
      it,
      printable(
        [it.name ?? it.session.slice(-4), it.fork && `fork ${it.fork}`, formatTime(it.created_ms)]
          .filter(Boolean)
          .join(" · "),
      ),
    );
  /** @type {(title: string, links: Node[]) => Node[]} */
  const group = (title, links) => (links.length ? [h("h2", "", title), ...links] : []);
  const nav = byId("places");
  const focused = nav.querySelector("a:focus")?.getAttribute("href");
  redraw(nav, [sessions, more_sessions, workspaces, route.session, route.workspace], () => [
    ...group("Live sessions", sessions.filter((it) => it.live).map(ofSession)),
    ...group(
      "Recorded runs",
      workspaces.map((it) => link(it, formatTime(it.changed_ms))),
    ),
    ...group("Closed sessions", sessions.filter((it) => !it.live).map(ofSession)),
    more_sessions > 0 && button(`${more_sessions} more`, showMore, "quiet"),
    sessions.length + workspaces.length === 0 && h("h2", "", "No sessions"),
  ]);
  [...nav.querySelectorAll("a")].find((it) => it.getAttribute("href") === focused)?.focus();
}
