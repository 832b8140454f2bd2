// Values as a person reads them.

const UNSEEN =
  /[\0-\b\v-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

/**
 * Spells out control, direction and invisible characters, except line ends and tabs.
 * @param {string} text
 */
export const escapeInvisible = (text) =>
  text.replace(UNSEEN, (it) => (it === "\r" ? "\\r" : `\\u{${it.codePointAt(0)?.toString(16)}}`));

/**
 * The same for a name, which gets one line.
 * @param {string} text
 */
export const printable = (text) =>
  escapeInvisible(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** @param {string} path */
export const baseName = (path) => printable(path.slice(path.lastIndexOf("/") + 1));

/**
 * Names each workspace by as many of its last folders as tell it from the others.
 * @param {Overview} overview
 */
export function workspaceNames({ sessions, workspaces, requests }) {
  const paths = [...new Set([sessions, workspaces, requests].flat().map((it) => it.workspace))];
  return (/** @type {string} */ path) => {
    const names = path.split("/");
    const end = (/** @type {number} */ count) => names.slice(-count).join("/");
    let count = 1;
    const isLike = (/** @type {string} */ it) => it !== path && it.endsWith(`/${end(count)}`);
    while (count < names.length && paths.some(isLike)) count += 1;
    return printable(end(count));
  };
}

/**
 * What a grant that isn't remembered lasts for.
 * @param {Session | undefined} session
 */
export const spanOf = (session) =>
  session?.kind === "session" || session?.kind === "named" ? "session" : "run";

/**
 * Words for a shell.
 * @param {string[]} words
 */
export const shellQuote = (words) =>
  words
    .map((word) => (/^[\w./:=@+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");

/**
 * @param {number} count
 * @param {string} noun
 */
export const pluralize = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power && value < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number} ms Since 1970. */
export function formatTime(ms) {
  const date = new Date(ms);
  const time = date.toTimeString().slice(0, 8);
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toDateString().slice(4, 10)}, ${time.slice(0, 5)}`;
}
