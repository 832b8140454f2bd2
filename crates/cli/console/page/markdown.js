// The common part of Markdown, as nodes. HTML in it stays text, and a link leads nowhere.

import { h } from "./dom.js";
import { table } from "./table.js";
import { escapeInvisible, printable } from "./words.js";

/** @typedef {(source: string) => Promise<string | undefined>} Picture */
/** @typedef {import("./dom.js").Child} Child */

/** Every repetition is bounded, so that no text takes long to match. */
const INLINE =
  /\\([!-/:-@[-`{-~])|`([^`]{1,500})`|(!?)\[([^[\]]{0,300})\]\(([^\s()]{0,2000})(?: "[^"]{0,300}")?\)|\*\*(\S.{0,500}?)\*\*|~~(\S.{0,500}?)~~|\*([^\s*][^*]{0,500})\*|\b_([^\s_][^_]{0,500})_\b/gs;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)]) /;
const FENCE = /^ {0,3}(```|~~~)/;
const RULE = /^ {0,3}([-*_])( ?\1){2,200} ?$/;
const HEADING = /^(#{1,6}) (.*)/;
const [MAX_DEPTH, MAX_LINES] = [8, 10_000];

/**
 * @param {string} text
 * @param {Picture} picture
 * @returns {Node}
 */
function inline(text, picture) {
  const out = new DocumentFragment();
  let done = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, escaped, code, bang, label = "", target = "", strong, struck, starred, lined] =
      found;
    out.append(escapeInvisible(text.slice(done, found.index)));
    done = found.index + whole.length;
    if (escaped) out.append(escaped);
    else if (code) out.append(h("code", "", escapeInvisible(code)));
    else if (bang) {
      const absent = out.appendChild(h("em", "", `[image: ${printable(label || target)}]`));
      void picture(target).then((src) => src && absent.replaceWith(h("img", { src, alt: label })));
    } else if (bang === "")
      out.append(h("u", { title: printable(target) }, inline(label, picture)));
    else
      out.append(
        h(
          strong ? "strong" : struck ? "s" : "em",
          "",
          inline(strong ?? struck ?? starred ?? lined ?? "", picture),
        ),
      );
  }
  out.append(escapeInvisible(text.slice(done)));
  return out;
}

/**
 * @param {string[]} lines
 * @param {Picture} picture
 * @returns {Child[]}
 */
function blocks(lines, picture, depth = 0) {
  /** @type {Child[]} */
  const out = [];
  const spans = (/** @type {string} */ text) => inline(text, picture);
  const inner = (/** @type {string[]} */ part) => blocks(part, picture, depth + 1);
  /** Takes the lines from here on that fit. */
  const take = (/** @type {(line: string) => boolean} */ fits) => {
    const end = lines.findIndex((line) => !fits(line));
    return lines.splice(0, end < 0 ? lines.length : end);
  };
  for (let line; (line = lines.shift()) !== undefined;) {
    const [fence, heading, item] = [FENCE, HEADING, ITEM].map((it) => it.exec(line ?? ""));
    if (!line.trim()) continue;
    if (depth > MAX_DEPTH) out.push(h("p", "", escapeInvisible(line)));
    else if (fence) {
      out.push(
        h("pre", "", escapeInvisible(take((it) => FENCE.exec(it)?.[1] !== fence[1]).join("\n"))),
      );
      lines.shift();
    } else if (heading) {
      out.push(h(/** @type {"h1"} */ (`h${heading[1]?.length}`), "", spans(heading[2] ?? "")));
    } else if (RULE.test(line)) out.push(h("hr"));
    else if (line.startsWith(">")) {
      const quote = [line, ...take((it) => it.startsWith(">"))];
      out.push(h("blockquote", "", ...inner(quote.map((it) => it.replace(/^> ?/, "")))));
    } else if (item) {
      const [start, indent] = [parseInt(item[2] ?? ""), new RegExp(`^ {2,${item[0].length}}`)];
      const rest = take((it) => indent.test(it) || !it).map((it) => it.replace(indent, ""));
      const [tag, last] = [Number.isNaN(start) ? "UL" : "OL", out.at(-1)];
      const list =
        last instanceof Element && last.tagName === tag
          ? last
          : tag === "UL"
            ? h("ul")
            : h("ol", { start });
      list.append(h("li", "", ...inner([line.slice(item[0].length), ...rest])));
      if (list !== last) out.push(list);
    } else if (line.includes("|") && /^[-|: ]+$/.test(lines[0] ?? "") && lines[0]?.includes("-")) {
      const cells = (/** @type {string} */ row) =>
        row
          .trim()
          .replace(/^\||\|$/g, "")
          .split(/(?<!\\)\|/);
      const rows = [line, ...take((it) => it.includes("|")).slice(1)];
      out.push(...table(rows.map(cells), (cell) => [spans(cell.trim())]));
    } else if (/^(=+|-+)$/.test(lines[0] ?? "")) {
      out.push(h(lines.shift()?.[0] === "=" ? "h1" : "h2", "", spans(line)));
    } else {
      const rest = take(
        (it) =>
          !!it.trim() && ![FENCE, HEADING, ITEM, RULE, /^[>|]/].some((start) => start.test(it)),
      );
      out.push(h("p", "", spans([line, ...rest].join("\n"))));
    }
  }
  return out;
}

/**
 * @param {string} text
 * @param {Picture} picture
 */
export function markdown(text, picture) {
  const lines = text.split(/\r?\n/);
  const cut = lines.length > MAX_LINES && h("p", "note", `These are its first ${MAX_LINES} lines.`);
  return h("div", "prose", ...blocks(lines.slice(0, MAX_LINES), picture), cut);
}
