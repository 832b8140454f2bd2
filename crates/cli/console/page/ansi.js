// Shows terminal output: its colours, and lines that are redrawn. Other sequences are dropped.

import { h } from "./dom.js";
import { escapeInvisible } from "./words.js";

const MAX_LINES = 2000;
const MAX_CHARACTERS = 128 << 10;
/** A longer line is broken, since all of it is laid out again whenever it grows. */
const LINE_CHARACTERS = 4000;
/** A control sequence, a string such as a title or a link, another escape, a control, or text. */
const TOKEN =
  /\x1b\[([0-?]{0,99})[ -/]?([@-~])|\x1b[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|\x1b[ -/]?[0-~]|[\0-\b\n-\x1f]|[^\0-\b\n-\x1f]{1,4000}/g;
const UNFINISHED = /\x1b(\[[0-?]{0,99}[ -/]?|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/])?$/;

/** @typedef {{color?: string, background?: string, fontWeight?: string, opacity?: string, fontStyle?: string, textDecoration?: string}} Style */
/** @typedef {{pieces: [string, Style][], length: number, node?: HTMLElement}} Line */

/** @type {Record<number, Style>} */
const ATTRIBUTES = {
  1: { fontWeight: "700" },
  2: { opacity: "0.7" },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  39: { color: "" },
  49: { background: "" },
};
/** @type {Style} */
const PLAIN = {};

/** @param {number} index Of xterm's 256. */
function colour(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  if (index > 231) return `rgb(${Array(3).fill(8 + 10 * (index - 232))})`;
  const levels = [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6);
  return `rgb(${levels.map((level) => level && 55 + 40 * level)})`;
}

/**
 * @param {Style} style
 * @param {string} parameters
 */
function restyle(style, parameters) {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  for (let code; (code = codes.shift()) !== undefined;) {
    const [tens, unit] = [Math.floor(code / 10), code % 10];
    if (![3, 4, 9, 10].includes(tens) || unit === 9) {
      style = code ? { ...style, ...ATTRIBUTES[code] } : PLAIN;
      continue;
    }
    let value = colour(unit);
    if (unit === 8)
      value = codes.shift() === 5 ? colour(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3)})`;
    // A tint, so that no pair of colours hides the text.
    const tint = `color-mix(in srgb, ${value} 30%, transparent)`;
    style = tens % 3 ? { ...style, background: tint } : { ...style, color: value };
  }
  return style;
}

/** @param {[string, Style]} piece */
function draw([text, style]) {
  if (style === PLAIN) return escapeInvisible(text);
  const span = h("span", "", escapeInvisible(text));
  Object.assign(span.style, style);
  return span;
}

export class Screen {
  hasDropped = false;
  #pane;
  #style = PLAIN;
  #held = "";
  /** After a carriage return, the next text replaces the line. */
  #overwrites = false;
  /** @type {Line} */
  #line = { pieces: [], length: 0 };
  #lines = [this.#line];
  #row = 0;

  /** @param {HTMLElement} pane */
  constructor(pane) {
    (this.#pane = pane).replaceChildren();
  }

  /** @param {string} text */
  write(text) {
    text = this.#held + text;
    this.#held = UNFINISHED.exec(text.slice(-4200))?.[0] ?? "";
    const touched = new Set([this.#line]);
    for (const [token, parameters = "", command] of text
      .slice(0, text.length - this.#held.length)
      .matchAll(TOKEN)) {
      if (command === "m") this.#style = restyle(this.#style, parameters);
      else if (command === "A" || command === "F") this.#go(-(Number(parameters) || 1));
      else if (command === "K" && (this.#overwrites || parameters === "2")) this.#clear();
      else if (token === "\r" || command === "G") this.#overwrites = true;
      else if (token === "\n") this.#go(1);
      else if (token >= " " || token[0] === "\t") this.#print(token);
      if (this.#line.node) touched.add(this.#line);
    }
    this.#trim();
    for (const line of this.#lines.filter((line) => !line.node || touched.has(line))) {
      line.node ??= this.#pane.appendChild(h("div"));
      line.node.replaceChildren(...line.pieces.map(draw));
    }
  }

  /** @param {string} text */
  #print(text) {
    if (this.#overwrites) this.#clear();
    if (this.#line.length >= LINE_CHARACTERS) this.#go(1);
    this.#overwrites = false;
    this.#line.pieces.push([text, this.#style]);
    this.#line.length += text.length;
  }

  #clear() {
    Object.assign(this.#line, { pieces: [], length: 0 });
  }

  /** @param {number} rows Down by one, or up by any number. */
  #go(rows) {
    this.#row = Math.max(0, this.#row + rows);
    this.#line = this.#lines[this.#row] ??= { pieces: [], length: 0 };
    this.#overwrites = true;
  }

  #trim() {
    // A piece costs about as much to lay out as twenty characters.
    let weight = 0;
    const tooMuch = this.#lines.findLastIndex(
      (line) => (weight += line.length + 20 * line.pieces.length) > MAX_CHARACTERS,
    );
    const count = Math.min(
      this.#lines.length - 1,
      Math.max(tooMuch + 1, this.#lines.length - MAX_LINES),
    );
    if (!count) return;
    for (const line of this.#lines.splice(0, count)) line.node?.remove();
    this.hasDropped = true;
    this.#row = Math.max(0, this.#row - count);
    this.#line = this.#lines[this.#row] ?? this.#line;
  }
}
