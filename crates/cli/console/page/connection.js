// Calls the console, and finds the next one after a restart. `src/console/auth.rs` is the other side.

import { printable } from "./words.js";

/** `wait` answers within about a second. */
const SILENCE_MS = 4000;

/** @type {CryptoKey | undefined} In memory alone: whoever gets the port could read storage. */
let key;
/** The present console's token, as a path. */
let base = location.pathname;

// The browser's history has the tokens of earlier consoles.
addEventListener("popstate", () => history.replaceState(null, "", base + location.hash));

/** The console answered, and said no. */
export class ApiError extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(printable(message));
    this.code = code;
  }
}

/**
 * @param {string} name
 * @param {object} params
 */
async function post(name, params) {
  const response = await fetch(`${base}api/${name}`, {
    method: "POST",
    body: JSON.stringify(params),
  }).catch(() => null);
  if (!response || response.status === 403) throw new Error("The console is not running.");
  if (!response.ok) throw new ApiError((await response.json()).error);
  return response;
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} params
 * @returns {Promise<Calls[Name][1]>}
 */
export const call = async (name, params) => (await post(name, params)).json();

/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * For calls that may be slow and many. They take one of the browser's six connections in turn, so
 * that no request for approval waits behind them.
 * @type {typeof call}
 */
export function callInTurn(name, params) {
  const answer = queue.then(() => call(name, params));
  queue = answer.catch(() => undefined);
  return answer;
}

/**
 * @param {ChangeSet} set
 * @param {string} path
 */
export const fetchArtifact = async (set, path) => (await post("artifact", { ...set, path })).blob();

/**
 * Gives a function that starts `work`, or has it run once more if it is running.
 * @param {() => Promise<unknown>} work
 */
export function coalesced(work) {
  let [isRunning, isStale] = [false, false];
  return async () => {
    isStale = true;
    if (isRunning) return;
    try {
      for (isRunning = true; isStale;) {
        isStale = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** @param {string} base64 */
export function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * @param {CryptoKey} key
 * @param {string} message
 */
async function sign(key, message) {
  const bytes = await crypto.subtle.sign("HMAC", key, new TextEncoder().encode(message));
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

async function fetchKey() {
  const [bytes, use] = [decode(await call("key", {})), { name: "HMAC", hash: "SHA-256" }];
  key = await crypto.subtle.importKey("raw", bytes, use, false, ["sign"]);
}

/**
 * Moves to the token of whichever console is on this port, if it proves to be one.
 * @param {CryptoKey} key
 */
async function reconnect(key) {
  const challenge = crypto.randomUUID();
  const hello = await fetch(`/hello?${challenge}`, { signal: AbortSignal.timeout(30_000) });
  const { nonce, proof } = await hello.json();
  const signed = (/** @type {string} */ purpose) =>
    sign(key, `${location.host} ${nonce} ${purpose}`);
  if (proof !== (await signed(`proof ${challenge}`))) throw new Error("It is not the console.");
  base = `/${await signed("token")}/`;
  history.replaceState(null, "", base + location.hash);
}

/**
 * Calls `refresh` now and after each change, for ever.
 * @param {() => Promise<unknown>} refresh
 * @param {(link: Link) => void} onLink
 * @param {(error: ApiError) => void} onError
 */
export async function follow(refresh, onLink, onError) {
  /** @type {string | null} */
  let stamp = null;
  let isLost = false;
  const failed = (/** @type {unknown} */ error) => {
    [stamp, isLost] = [null, true];
    if (error instanceof ApiError) onError(error);
    else onLink("stopped");
  };
  // The first view waits for nothing, and nothing competes with it.
  await refresh().catch(failed);
  for (;;) {
    if (isLost) await pause(500);
    // A suspended console still accepts connections.
    const silence = setTimeout(onLink, SILENCE_MS, "silent");
    try {
      await (!key ? fetchKey() : isLost && reconnect(key));
      /** @type {string} */
      const latest = await call("wait", { stamp });
      if (latest !== stamp) refresh().catch(failed);
      [stamp, isLost] = [latest, false];
      onLink("connected");
    } catch (error) {
      failed(error);
    }
    clearTimeout(silence);
  }
}
