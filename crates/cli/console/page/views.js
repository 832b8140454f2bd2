// What each tab loads, and what shows that.

import { checkpoints } from "./checkpoints.js";
import { call, callInTurn } from "./connection.js";
import { denials } from "./denials.js";
import { forks } from "./forks.js";
import { grants } from "./grants.js";
import { timeline } from "./timeline.js";

/**
 * @template T
 * @typedef {object} View
 * @property {(route: Route, workspace: string) => Promise<T>} load
 * @property {(scope: Scope, route: Route) => Component<T>} create
 * @property {(data: T) => boolean} [isUnsettled] It may change with no word from the console.
 * @property {boolean} [hasRows] It can be searched, and loads from the address alone.
 */

/** @param {View<Page>["create"]} create */
const ofRows = (create) => ({
  load: (/** @type {Route} */ route) => call(route.session ? "timeline" : "kept", route),
  create,
  hasRows: true,
});

/** @type {Record<Tab, View<any>>} */
export const VIEWS = {
  all: ofRows(timeline),
  changes: ofRows(timeline),
  denials: ofRows(denials),
  grants: {
    load: ({ session }, workspace) => call("grants", { workspace, session }),
    create: grants,
  },
  checkpoints: {
    load: (_, workspace) => call("checkpoints", { workspace }),
    create: checkpoints,
  },
  forks: {
    load: (_, workspace) => callInTurn("forks", { workspace }),
    create: forks,
    isUnsettled: (/** @type {Fork[]} */ all) => all.some((it) => it.in_use),
  },
};
