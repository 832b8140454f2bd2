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
  toastTimer = setTimeout(() => fill(node), message instanceof Error ? 10_000 : 3000);
}

/**
 * A button that takes no second press while its action goes on, and shows how that failed.
 * @param {Child | Child[]} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const node = h("button", className, ...[label].flat());
  node.onclick = async () => {
    if (node.ariaBusy) return;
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

/** @param {string} text */
export const note = (text) => h("p", "note", text);
