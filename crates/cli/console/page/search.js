// The search field. What is typed there goes into the address.

import { byId } from "./dom.js";
import { currentRoute, href } from "./route.js";

const field = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {() => unknown} refresh */
export function watchSearch(refresh) {
  field.oninput = () => {
    const route = currentRoute();
    const address = href({ ...route, search: field.value, run: "", page: 0 });
    // Back leaves a search in one step.
    history[route.search ? "replaceState" : "pushState"](null, "", address);
    refresh();
  };
}

/**
 * @param {Route} route
 * @param {boolean} isSearchable
 */
export function showSearch({ search = "" }, isSearchable) {
  field.hidden = !isSearchable;
  if (field.value !== search) field.value = search;
}

/**
 * A view's title and hint for when a search finds nothing.
 * @param {Route} route
 * @returns {[string, string] | undefined}
 */
export const nothingFound = ({ search }) =>
  search?.trim()
    ? [
        "Nothing matches",
        "Every word must be in a row's command, files, hosts or status. Narrow one with command:, file:, host: or status:, as in status:failed.",
      ]
    : undefined;
