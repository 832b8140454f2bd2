// Calls the console, and finds the next one after a restart. `src/console/auth.rs` is the other side.

import { printable } from "./words.js";

/** @type {CryptoKey | undefined} In memory alone: whoever gets the port could read storage. */
let key;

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
  const response = await fetch(`api/${name}`, {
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

/**
 * @param {RunRef} kept
 * @param {string} path
 */
export const fetchArtifact = async (kept, path) =>
  (await post("artifact", { ...kept, path })).blob();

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
  const hello = await fetch(`/hello?${challenge}`, { signal: AbortSignal.timeout(5000) });
  const { nonce, proof } = await hello.json();
  const signed = (/** @type {string} */ purpose) =>
    sign(key, `${location.host} ${nonce} ${purpose}`);
  if (proof !== (await signed(`proof ${challenge}`))) throw new Error("It is not the console.");
  history.replaceState(null, "", `/${await signed("token")}/${location.hash}`);
}

/**
 * Calls `refresh` now and after each change, for ever.
 * @param {() => Promise<void>} refresh
 * @param {(failure: unknown) => void} onStatus Given null when all is well.
 */
export async function follow(refresh, onStatus) {
  /** @type {string | null} */
  let stamp = null;
  for (let isLost = false; ;) {
    try {
      if (isLost && key) await reconnect(key);
      // The first view waits for nothing. A change made meanwhile is caught by the next turn.
      if (!key) await Promise.all([refresh(), fetchKey()]);
      /** @type {string} */
      const latest = await call("wait", { stamp });
      if (latest !== stamp) await refresh();
      [stamp, isLost] = [latest, false];
      onStatus(null);
    } catch (error) {
      [stamp, isLost] = [null, true];
      onStatus(error);
      await pause(500);
    }
  }
}
