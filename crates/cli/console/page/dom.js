// Builds the page from nodes. No string is ever parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties Or its classes.
 * @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const node = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(node, properties);
  else if (properties) node.className = properties;
  fill(node, ...children);
  return node;
}

/**
 * @param {Element} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills a node unless `data` is as it was, so that focus and selection outlast a refresh.
 * @param {Element} node
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function redraw(node, data, draw) {
  const text = JSON.stringify(data);
  if (drawn.get(node) === text) return;
  drawn.set(node, text);
  fill(node, ...draw());
}

/**
 * Gives a function that makes `parent` show a list, keeping the node of each item that stays.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string} key
 * @param {(item: T, index: number) => Component<T>} create
 */
export function list(parent, key, create) {
  /** @type {Map<string, Component<T>>} */
  let parts = new Map();
  return (/** @type {T[]} */ items) => {
    const earlier = parts;
    parts = new Map();
    items.forEach((item, index) => {
      const part = earlier.get(key(item)) ?? create(item, index);
      parts.set(key(item), part);
      part.update?.(item);
    });
    for (const [name, { node }] of earlier) if (!parts.has(name)) node.remove();
    let next = parent.firstChild;
    for (const { node } of parts.values()) {
      if (node === next) next = node.nextSibling;
      else parent.insertBefore(node, next);
    }
  };
}

let toastTimer = 0;

/** @param {unknown} message Words, or an error. */
export function toast(message) {
  const node = byId("toast");
  node.className = message instanceof Error ? "bad" : "";
  node.textContent = message instanceof Error ? message.message : String(message);
  clearTimeout(toastTimer);
  const readingMs = 3000 + 40 * node.textContent.length;
  toastTimer = setTimeout(() => fill(node), message instanceof Error ? 10_000 : readingMs);
}

/** @param {string} message It goes, if it is still shown. */
export function withdrawToast(message) {
  if (byId("toast").textContent === message) fill(byId("toast"));
}

/**
 * A button that takes no second press while its action goes on, and shows how that failed. Unless
 * it is `quiet`, it ignores a double click's second half, which was aimed at what was there before.
 * @param {Child | Child[]} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const node = h("button", className, ...[label].flat());
  node.onclick = async ({ detail }) => {
    if (node.ariaBusy || (detail > 1 && className !== "quiet")) return;
    node.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error);
    }
    node.ariaBusy = null;
  };
  return node;
}

/**
 * A modal dialog, which is gone once it closes.
 * @param {string} title
 * @param {Child[]} children
 */
export function dialog(title, ...children) {
  const node = h("dialog", { ariaLabel: title });
  const close = button("Close", () => node.close());
  fill(node, h("header", "", h("h2", "", title), close), ...children);
  node.addEventListener("close", () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}

/**
 * Asks before an action that can't be undone.
 * @param {string} title
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {Child[]} children What would be lost.
 */
export function confirmation(title, label, action, ...children) {
  const go = button(label, () => (box.close(), action()), "danger");
  const box = dialog(title, h("div", "body", ...children, h("div", "actions", go)));
}

/** @param {string} text */
export const note = (text) => h("p", "note", text);

/** @type {(title: string, hint: string) => HTMLElement} */
export const emptyState = (title, hint) => h("div", "empty", h("h2", "", title), h("p", "", hint));

/** @param {unknown} error */
export const failure = (error) => h("p", "note bad", error instanceof Error && error.message);
