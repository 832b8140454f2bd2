// What was refused, grouped by the grant that would allow it.

import { call } from "./connection.js";
import { button, emptyState, h, list, toast } from "./dom.js";
import { pager } from "./route.js";
import { nothingFound } from "./search.js";
import { printable, shellQuote, spanOf } from "./words.js";

const VERBS = {
  read: "Read",
  write: "Write",
  connect: "Connect to",
  request: "Send",
  configure: "Set",
  env: "See",
};
const TITLES = {
  connect: "Network",
  request: "HTTP requests",
  read: "Reading",
  write: "Writing",
  configure: "Git settings",
  env: "Variables",
};
const MAX_TARGETS = 5;

/** @typedef {{denials: Denial[], commands: Set<Row>, isGranted: boolean}} Group */

/**
 * @param {string[]} grant
 * @param {Denial["allow"]} allow Without such a line, it can be given only at a start.
 * @param {Scope} scope
 * @param {boolean} isGranted
 */
function remedy(grant, allow, { workspace, session }, isGranted) {
  const line = allow ?? shellQuote(grant);
  const copy = button("Copy", () =>
    navigator.clipboard.writeText(line).then(() => toast("Copied.")),
  );
  const what = spanOf(session);
  const give = button(`Grant to ${what}`, async () => {
    await call("grant", { session: session?.session ?? "", grant });
    toast(`Granted until the ${what} ends.`);
  });
  const remember = button("Always allow", async () => {
    const { warnings } = await call("remember", { workspace, session: session?.session, grant });
    toast(printable(["Remembered for this repository.", ...warnings].join(" ")));
  });
  const offers = isGranted
    ? [h("span", "tag good", "granted")]
    : allow
      ? [session?.live && give, remember]
      : [];
  const actions = h("div", "actions", copy, ...offers);
  return h("div", "remedy", h("code", "", printable(line)), actions);
}

/**
 * @param {Denial[]} denials They have one grant, or one rule and no grant.
 * @param {Scope} scope
 * @param {Partial<Group>} group
 */
export function denialRow(denials, scope, { commands, isGranted = false } = {}) {
  const targets = [
    ...new Set(denials.map((it) => `${VERBS[it.operation]} ${printable(it.target)}`)),
  ];
  const [latest] = commands ?? [];
  const [rule, grant] = [printable(denials[0]?.rule ?? ""), denials[0]?.grant];
  return h(
    "article",
    { className: "denial", tabIndex: -1 },
    ...targets.slice(0, MAX_TARGETS).map((target) => h("h3", "", target)),
    targets.length > MAX_TARGETS && h("p", "", `and ${targets.length - MAX_TARGETS} more`),
    h("p", "", `Refused: ${rule}.${grant ? "" : " No grant allows it."}`),
    commands &&
      latest &&
      h(
        "p",
        "from",
        commands.size > 1 ? `In ${commands.size} calls, the latest: ` : "In: ",
        h("code", "", printable(latest.command.slice(0, 200))),
      ),
    grant && remedy(grant, denials[0]?.allow, scope, isGranted),
  );
}

/** @param {Row[]} rows The latest first. */
function grouped(rows) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  for (const row of rows) {
    row.denials.forEach((denial, at) => {
      const key = JSON.stringify(denial.grant ?? [denial.operation, denial.rule]);
      const group = groups.get(key) ?? { denials: [], commands: new Set(), isGranted: true };
      groups.set(key, group);
      group.denials.push(denial);
      group.commands.add(row);
      group.isGranted &&= row.granted[at] ?? false;
    });
  }
  return [...groups];
}

/**
 * @param {Scope} scope
 * @param {Route} route
 * @returns {Component<Page>}
 */
export function denials(scope, route) {
  const hint =
    "Files and hosts that the sandbox refuses are gathered here, each with the grant that would allow it.";
  const empty = emptyState(...(nothingFound(route) ?? ["Nothing was refused", hint]));
  const sections = Object.entries(TITLES).map(([operation, title]) => {
    const rows = h("div", "rows");
    const show = list(
      rows,
      (/** @type {[string, Group]} */ [key, it]) =>
        `${key} ${it.denials.length} ${it.isGranted} ${scope.session?.live}`,
      ([, group]) => ({ node: denialRow(group.denials, scope, group) }),
    );
    return { operation, show, node: h("section", "group", h("h2", "", title), rows) };
  });
  const pages = pager(route);
  const update = (/** @type {Page} */ page) => {
    const groups = grouped(page.rows);
    empty.hidden = groups.length > 0;
    for (const { operation, show, node } of sections) {
      const own = groups.filter(([, group]) => group.denials[0]?.operation === operation);
      node.hidden = own.length === 0;
      show(own);
    }
    pages.update(page);
  };
  return { node: h("div", "", empty, ...sections.map((it) => it.node), pages.node), update };
}
