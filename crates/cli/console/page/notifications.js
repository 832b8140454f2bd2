// Tells of a waiting request while the page is in the background.

import { byId } from "./dom.js";
import { printable, workspaceNames } from "./words.js";

const offer = byId("notify");
const isSupported = "Notification" in window;
/** @type {Map<string, Notification>} */
const shown = new Map();
/** @type {Overview | undefined} */
let latest;

const showOffer = () => (offer.hidden = !isSupported || Notification.permission !== "default");
offer.onclick = () => Notification.requestPermission().then(showOffer);
showOffer();

/**
 * A notification may show on a locked screen, so it leaves out the command.
 * @param {Overview | undefined} overview
 */
export function notify(overview = latest) {
  latest = overview;
  if (!overview || !isSupported || Notification.permission !== "granted") return;
  const live = new Set(overview.sessions.filter((it) => it.live).map((it) => it.session));
  const waiting = overview.requests.filter((it) => live.has(it.session));
  for (const [id, notification] of shown) {
    if (waiting.some((it) => it.request === id)) continue;
    notification.close();
    shown.delete(id);
  }
  if (!document.hidden && document.hasFocus()) return;
  for (const { request, workspace, reason } of waiting.filter((it) => !shown.has(it.request))) {
    const title = `A request waits in ${workspaceNames(overview)(workspace)}`;
    // By its tag, several tabs show only one.
    const notification = new Notification(title, { body: printable(reason), tag: request });
    notification.onclick = () => (focus(), scrollTo(0, 0));
    shown.set(request, notification);
  }
}

addEventListener("visibilitychange", () => notify());
