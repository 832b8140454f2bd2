// Keeps the page in step with the console.

import { setConnected, showApprovals } from "./approvals.js";
import { ApiError, call, coalesced, follow } from "./connection.js";
import { byId, emptyState, fill, h, redraw, toast } from "./dom.js";
import { showHeader } from "./header.js";
import { onKey } from "./keys.js";
import { notify } from "./notifications.js";
import { currentRoute, href } from "./route.js";
import { showSearch, watchSearch } from "./search.js";
import { places, showSidebar } from "./sidebar.js";
import { VIEWS } from "./views.js";
import { workspaceNames } from "./words.js";

const STEP = 12;
const RELOAD_MS = 2000;
let [closed, reloadTimer] = [STEP, 0];
/** @type {Overview | undefined} */
let overview;
/** @type {{address: string, data: unknown} | undefined} The data may be an `ApiError`. */
let loaded;
/** @type {{address: string, scope: Scope, part: Component<unknown>} | undefined} */
let view;

// The two load apart, so that a slow view never holds up a request for approval.
const loadOverview = coalesced(async () => {
  overview = await call("overview", { closed, session: currentRoute().session });
  notify(overview);
  show();
  if (!VIEWS[currentRoute().only].hasRows) loadView().catch(toast);
});

const loadView = coalesced(async () => {
  const route = currentRoute();
  const [{ load, hasRows, isUnsettled }, workspace] = [
    VIEWS[route.only],
    scopeOf(route)?.workspace,
  ];
  if (!workspace && !(hasRows && (route.session || route.workspace))) return;
  const data = await load(route, workspace ?? "").catch((error) =>
    error instanceof ApiError ? error : Promise.reject(error),
  );
  loaded = { address: href(route), data };
  clearTimeout(reloadTimer);
  if (!(data instanceof ApiError) && isUnsettled?.(data)) {
    reloadTimer = setTimeout(() => loadView().catch(() => undefined), RELOAD_MS);
  }
  show();
});

const refresh = () =>
  Promise.all([loadOverview(), VIEWS[currentRoute().only].hasRows && loadView()]);

/**
 * @param {Route} route
 * @returns {Scope | undefined}
 */
function scopeOf(route) {
  const session = overview?.sessions.find((it) => it.session === route.session);
  const workspace = session?.workspace ?? route.workspace;
  if (!overview || !workspace) return undefined;
  const ports = overview.workspaces.find((it) => it.workspace === workspace)?.ports ?? {};
  return { workspace, name: workspaceNames(overview)(workspace), session, ports };
}

/**
 * Where to go from an address that names nothing, or a listed run that has ended.
 * @param {Overview} overview
 * @param {Route} route
 */
function redirection(overview, route) {
  if (!route.session && !route.workspace) return places(overview)[0];
  const { session, workspace } = view?.scope ?? {};
  const hasEnded = session && session.session === route.session && session.kind !== "session";
  return hasEnded && !scopeOf(route) ? { ...route, session: "", workspace } : undefined;
}

function show() {
  if (!overview) return;
  const elsewhere = redirection(overview, currentRoute());
  if (elsewhere) {
    history.replaceState(null, "", href(elsewhere));
    loadView().catch(toast);
  }
  const route = currentRoute();
  const scope = scopeOf(route);
  const waiting = overview.requests.length ? `(${overview.requests.length}) ` : "";
  document.title = `${waiting}${scope ? `${scope.name} · ` : ""}Stockade`;
  showSidebar(overview, route, () => ((closed += 4 * STEP), refresh()));
  showHeader(scope, route);
  showSearch(route, Boolean(scope && VIEWS[route.only].hasRows));
  showApprovals(overview);
  byId("welcome").hidden = Boolean(route.session || route.workspace);
  if (!byId("welcome").hidden) replaceView();
  else if (loaded?.address === href(route)) showView(loaded.data, scope, route);
}

/** @param {Node} [node] */
function replaceView(node) {
  view = undefined;
  fill(byId("view"), node);
}

/**
 * @param {unknown} data
 * @param {Scope | undefined} scope
 * @param {Route} route
 */
function showView(data, scope, route) {
  if (data instanceof ApiError) {
    // A listed run that has just ended is found out by the next overview.
    if (view?.address === href(route) && view.scope.session?.kind !== "session" && route.session)
      return;
    return replaceView(emptyState("This can't be shown", data.message));
  }
  if (!scope) return replaceView();
  if (view?.address !== href(route)) {
    view = { address: href(route), scope, part: VIEWS[route.only].create(scope, route) };
    fill(byId("view"), view.part.node);
  }
  // The view's parts keep this object.
  Object.assign(view.scope, scope);
  view.part.update?.(data);
}

/** @param {Link} link */
function showLink(link) {
  const banner = byId("offline");
  banner.hidden = link === "connected";
  redraw(banner, link, () =>
    link === "silent"
      ? [
          "The console is not answering, so this may be out of date. If you suspended it, continue it with ",
          h("code", "", "fg"),
          ".",
        ]
      : [
          "The console has stopped. This page reconnects when ",
          h("code", "", `stockade ui --port ${location.port || 80}`),
          " runs.",
        ],
  );
  setConnected(banner.hidden);
}

addEventListener("keydown", onKey);
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  refresh().catch(toast);
});
watchSearch(() => loadView().catch(toast));
void follow(refresh, showLink, toast);
