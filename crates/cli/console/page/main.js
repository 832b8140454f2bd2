// Keeps the page in step with the console.

import { showApprovals } from "./approvals.js";
import { ApiError, call, follow } from "./connection.js";
import { denials } from "./denials.js";
import { byId, fill, h, toast } from "./dom.js";
import { showHeader } from "./header.js";
import { onKey } from "./keys.js";
import { currentRoute, href } from "./route.js";
import { places, showSidebar } from "./sidebar.js";
import { timeline } from "./timeline.js";
import { baseName } from "./words.js";

const STEP = 12;
let closed = STEP;
let [begun, shown] = [0, 0];
/** @type {{address: string, part: Component<Page>} | undefined} */
let view;

/**
 * @param {Route} route
 * @returns {Promise<Page | ApiError | undefined>}
 */
async function fetchPage(route) {
  if (!route.session && !route.workspace) return undefined;
  return call(route.session ? "timeline" : "kept", route).catch((error) => {
    if (error instanceof ApiError) return error;
    throw error;
  });
}

/**
 * @param {Overview} [known]
 * @returns {Promise<void>}
 */
async function refresh(known) {
  const [turn, route] = [++begun, currentRoute()];
  const [overview, page] = await Promise.all([
    known ?? call("overview", { closed, session: route.session }),
    fetchPage(route),
  ]);
  if (turn < shown) return;
  shown = turn;
  const [first] = places(overview);
  if (!page && first && href(currentRoute()) === href(route)) {
    history.replaceState(null, "", href(first));
    return refresh(overview);
  }
  const session = overview.sessions.find((it) => it.session === route.session);
  const workspace = session?.workspace ?? route.workspace;
  const scope = workspace ? { workspace, session } : undefined;
  const waiting = overview.requests.length ? `(${overview.requests.length}) ` : "";
  document.title = `${waiting}${workspace ? `${baseName(workspace)} · ` : ""}Stockade`;
  showSidebar(overview, route, () => ((closed += 4 * STEP), refresh()));
  showHeader(scope, route);
  showApprovals(overview);
  byId("welcome").hidden = Boolean(page);
  showView(page, scope, route);
}

/**
 * @param {Page | ApiError | undefined} page
 * @param {Scope | undefined} scope
 * @param {Route} route
 */
function showView(page, scope, route) {
  if (!page || page instanceof ApiError || !scope) {
    view = undefined;
    const why = page instanceof ApiError && h("p", "", page.message);
    return fill(byId("view"), why && h("div", "empty", h("h2", "", "This can't be shown"), why));
  }
  const address = `${href(route)} ${route.only === "denials" && scope.session?.live}`;
  if (view?.address !== address) {
    view = { address, part: (route.only === "denials" ? denials : timeline)(scope, route) };
    fill(byId("view"), view.part.node);
  }
  view.part.update?.(page);
}

addEventListener("keydown", onKey);
addEventListener("hashchange", () => refresh().then(() => scrollTo(0, 0), toast));
void follow(refresh, (failure) => {
  if (failure instanceof ApiError) toast(failure);
  byId("offline").hidden = !failure || failure instanceof ApiError;
});
