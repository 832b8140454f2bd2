// Builds the elements that the console has made of a Markdown file.

import { h } from "./dom.js";
import { escapeInvisible, printable } from "./words.js";

/** Elements that are nested deeper are left out, and their text kept: each level slows the layout. */
const MAX_DEPTH = 24;

/** @param {MarkdownToken[]} tokens */
export function markdown(tokens) {
  const root = h("div", "prose");
  /** @type {HTMLElement[]} */
  const open = [];
  for (const token of tokens) {
    const parent = open.at(-1) ?? root;
    if (token === null) open.pop();
    else if (typeof token !== "string" && open.length >= MAX_DEPTH) open.push(parent);
    else if (typeof token !== "string") {
      const { tag, title, class: className = "", ...properties } = token;
      const node = h(tag, { className, title: printable(title ?? ""), ...properties });
      open.push(parent.appendChild(node));
    } else if (parent instanceof HTMLImageElement) parent.alt += token;
    else parent.append(escapeInvisible(token.replaceAll("\r\n", "\n")));
  }
  return root;
}
