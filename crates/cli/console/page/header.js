// The name of what is on show, its approval policy, and the tabs.

import { call } from "./connection.js";
import { byId, h, redraw, toast } from "./dom.js";
import { TABS, href } from "./route.js";
import { printable } from "./words.js";

const POLICIES = {
  on: "on: ask first",
  allow: "allow: don't ask",
  network: "network: any host too",
};
const KINDS = {
  session: "Live session",
  agent: "Wrapped agent",
  named: "Named session",
  run: "Run",
};

/** @type {Session | undefined} */
let shown;
const title = h("div", "title");
const options = Object.entries(POLICIES).map(([value, text]) => h("option", { value }, text));
const select = h("select", { ariaLabel: "Permissions" }, ...options);
const meaning = h("small");
const policy = h("div", "", h("label", "", "Permissions", select), meaning);
const tabs = Object.entries(TABS).map(([only, name]) => ({ only, node: h("a", "", name) }));
byId("header").append(title, policy);
byId("tabs").append(...tabs.map((it) => it.node));

select.onchange = async () => {
  if (!shown) return;
  const { session, approval } = shown;
  await call("policy", { session, approval: select.value }).catch((error) => {
    select.value = approval;
    toast(error);
  });
};

/** @param {Scope["ports"]} ports */
function portLinks(ports) {
  const links = Object.entries(ports).map(([onHost, inside]) => {
    const link = { href: `http://localhost:${onHost}/`, target: "_blank", rel: "noreferrer" };
    const origin = Number(onHost) !== inside && ` (port ${inside} inside)`;
    return h("span", "", h("a", link, `localhost:${onHost}`), origin);
  });
  return links.length > 0 && h("p", "ports", "Published from this workspace:", ...links);
}

/**
 * @param {Scope | undefined} scope
 * @param {Route} route
 */
export function showHeader(scope, route) {
  byId("header").hidden = byId("tabs").hidden = !scope;
  if (!scope) return;
  const { workspace, name, session, ports } = scope;
  const kind = !session ? "Recorded runs" : session.live ? KINDS[session.kind] : "Closed session";
  redraw(title, [workspace, name, kind, session?.session, ports], () => [
    h(
      "h1",
      "",
      name,
      h("span", session?.live ? "tag good" : "tag", kind),
      session?.fork && h("span", "tag", `fork ${printable(session.fork)}`),
    ),
    h("p", "", printable([workspace, session?.name, session?.session].filter(Boolean).join(" · "))),
    portLinks(ports),
  ]);
  policy.hidden = session?.kind !== "session";
  if (session && (session.approval !== shown?.approval || session.session !== shown.session)) {
    policy.className = `policy ${session.tone}`;
    select.value = session.approval;
    meaning.textContent = session.description;
  }
  shown = session;
  for (const { only, node } of tabs) {
    node.href = href({ ...route, only: /** @type {Tab} */ (only), run: "", page: 0 });
    node.ariaCurrent = only === route.only ? "page" : null;
  }
}
