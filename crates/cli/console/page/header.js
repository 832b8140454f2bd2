// The name of what is on show, its approval policy, and the tabs.

import { call } from "./connection.js";
import { byId, h, redraw, toast } from "./dom.js";
import { href } from "./route.js";
import { baseName, printable } from "./words.js";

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
/** @type {[Tab, string][]} */
const TABS = [
  ["all", "Timeline"],
  ["changes", "Changes"],
  ["denials", "Denials"],
];

/** @type {Session | undefined} */
let shown;
const title = h("div", "title");
const options = Object.entries(POLICIES).map(([value, text]) => h("option", { value }, text));
const select = h("select", { ariaLabel: "Permissions" }, ...options);
const meaning = h("small");
const policy = h("div", "", h("label", "", "Permissions", select), meaning);
const tabs = TABS.map(([, name]) => h("a", "", name));
byId("header").append(title, policy);
byId("tabs").append(...tabs);

select.onchange = async () => {
  if (!shown) return;
  const { session, approval } = shown;
  await call("policy", { session, approval: select.value }).catch((error) => {
    select.value = approval;
    toast(error);
  });
};

/**
 * @param {Scope | undefined} scope
 * @param {Route} route
 */
export function showHeader(scope, route) {
  byId("header").hidden = byId("tabs").hidden = !scope;
  if (!scope) return;
  const { workspace, session } = scope;
  const kind = !session ? "Recorded runs" : session.live ? KINDS[session.kind] : "Closed session";
  redraw(title, [workspace, kind, session?.session], () => [
    h("h1", "", baseName(workspace), h("span", session?.live ? "tag good" : "tag", kind)),
    h("p", "", printable([workspace, session?.name, session?.session].filter(Boolean).join(" · "))),
  ]);
  policy.hidden = session?.kind !== "session";
  if (session && (session.approval !== shown?.approval || session.session !== shown.session)) {
    policy.className = `policy ${session.tone}`;
    select.value = session.approval;
    meaning.textContent = session.description;
  }
  shown = session;
  TABS.forEach(([only], index) => {
    const link = {
      href: href({ ...route, only, page: 0 }),
      ariaCurrent: only === route.only ? "page" : null,
    };
    Object.assign(tabs[index] ?? {}, link);
  });
}
