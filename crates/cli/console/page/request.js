// What a request asks for, and how much of that has been on the screen.

import { h } from "./dom.js";
import { escapeInvisible, printable, shellQuote } from "./words.js";

/** A piece of text that fits any screen. */
const PIECE = /(\S[^\n]{0,199})/u;
/** A request of more is never taken to have been read. */
const MAX_PIECES = 3000;
/** Blank space that makes a text seem to end. */
const GAP = /\S(?:(?:[^\S\n]*\n){9}|[^\S\n]{300})\s*\S/;
const LONG_FIELDS = ["content", "stdin", "old", "new"];

/** @param {unknown} value */
function shown(value) {
  if (Array.isArray(value)) return shellQuote(value.map(String));
  return typeof value === "string" ? value : JSON.stringify(value);
}

export class RequestText {
  /** @type {Set<Element>} In their order. */
  #unseen = new Set();
  #observer = new IntersectionObserver(
    (entries) => entries.forEach((it) => it.intersectionRatio > 0.9 && this.#see(it.target)),
    { threshold: 0.95 },
  );
  #pieces = 0;
  hasGap = false;

  get isTooLong() {
    return this.#pieces > MAX_PIECES;
  }

  /** @returns {Element | undefined} */
  get firstUnseen() {
    return this.#unseen.values().next().value;
  }

  /** @param {Element} piece */
  #see(piece) {
    this.#unseen.delete(piece);
    this.#observer.unobserve(piece);
  }

  close() {
    this.#observer.disconnect();
  }

  /**
   * Text that has to be seen.
   * @param {string} text
   */
  watched(text) {
    const [plain, out] = [escapeInvisible(text), new DocumentFragment()];
    const parts = plain.split(PIECE);
    this.hasGap ||= GAP.test(plain);
    this.#pieces += parts.length >> 1;
    if (this.isTooLong) return plain;
    parts.forEach((part, at) => {
      if (at % 2 === 0) return out.append(part);
      const piece = out.appendChild(h("span", "", part));
      this.#unseen.add(piece);
      this.#observer.observe(piece);
    });
    return out;
  }

  /**
   * @param {ReviewedCall} reviewed
   * @param {string} workspace
   * @param {string | undefined} fork
   */
  describe({ name, arguments: given }, workspace, fork) {
    const { script, argv, command: refused, one_of_commands: several, cwd, ...rest } = given;
    const command = script ?? argv ?? refused ?? several ?? name;
    const folder =
      typeof cwd !== "string" ? workspace : cwd.startsWith("/") ? cwd : `${workspace}/${cwd}`;
    const heading = h("pre", "command", this.watched(shown(command)));
    const fields = Object.entries({ folder: printable(folder), ...(fork && { fork }), ...rest });
    fields.sort(([a], [b]) => LONG_FIELDS.indexOf(a) - LONG_FIELDS.indexOf(b));
    const rows = fields.flatMap(([field, value]) => {
      const text = field === "changes" && Array.isArray(value) ? value.join("\n") : shown(value);
      return [
        h("dt", "", field.replaceAll("_", " ")),
        h("dd", LONG_FIELDS.includes(field) ? "long" : "", this.watched(text)),
      ];
    });
    return [heading, h("dl", "facts", ...rows)];
  }
}
