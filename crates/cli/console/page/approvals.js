// Every session's pending requests, the oldest first.
//
// A press that was meant for one request must never reach another. So keys go only to the selected
// card, the selection never passes on by itself, and a card that leaves keeps its room for a while.

import { Card } from "./card.js";
import { byId, h, toast } from "./dom.js";
import { workspaceNames } from "./words.js";

const SETTLED_MS = 1000;

const section = byId("approvals");
/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {Card | undefined} */
let selected;
let isConnected = true;

/** @param {Card | undefined} card */
function select(card) {
  selected = card;
  for (const it of cards.values()) it.node.classList.toggle("selected", it === card);
}

/** A card below one that has left is about to move. */
function place() {
  for (const card of cards.values()) card.place(!isConnected || card.node.matches(".settled ~ *"));
}

/** @param {Card} card */
function settle(card) {
  const hadFocus = card.node.contains(document.activeElement);
  const room = h("div", { className: "settled", tabIndex: -1 }, h("p", "", card.outcome));
  room.style.height = `${card.node.getBoundingClientRect().height}px`;
  card.close();
  card.node.replaceWith(room);
  if (hadFocus) room.focus({ preventScroll: true });
  if (card === selected) select(undefined);
  setTimeout(() => (room.remove(), place()), SETTLED_MS);
}

/**
 * @param {PendingRequest} request
 * @param {Session | undefined} session
 */
function add(request, session) {
  const isLive = Boolean(session?.live);
  const [card, others] = [new Card(request, session), [...cards.values()]];
  const isLeftover = (/** @type {Element} */ node) =>
    others.some((it) => it.node === node && !it.standing.isLive);
  section.insertBefore(card.node, (isLive && [...section.children].find(isLeftover)) || null);
  cards.set(request.request, card);
  for (const event of ["focusin", "pointerdown"]) {
    card.node.addEventListener(event, () => select(card));
  }
  if (isLive && !selected && others.every((it) => !it.standing.isLive)) select(card);
  return card;
}

/** @param {Overview} overview */
export function showApprovals(overview) {
  const nameOf = workspaceNames(overview);
  for (const [id, card] of cards) {
    if (overview.requests.some((it) => it.request === id)) continue;
    cards.delete(id);
    settle(card);
  }
  for (const request of overview.requests) {
    const session = overview.sessions.find((it) => it.session === request.session);
    const card = cards.get(request.request) ?? add(request, session);
    card.update(request, {
      isLive: Boolean(session?.live),
      isAwaited: !overview.unawaited.includes(request.request),
      place: nameOf(request.workspace),
    });
  }
  place();
}

/** @param {boolean} value Without the console, what the page shows may be out of date. */
export function setConnected(value) {
  isConnected = value;
  place();
}

/**
 * The selected request's button for a key, if that may be pressed now.
 * @param {string} key
 */
export function buttonForKey(key) {
  if (!selected && cards.size) toast("Choose a request first: press j, or click it.");
  return selected?.buttonFor(key);
}

const resizes = new ResizeObserver(place);
for (const id of ["offline", "header", "approvals", "places"]) resizes.observe(byId(id));
// What is typed as the page comes to the front was meant for another window.
for (const event of ["focus", "visibilitychange"]) {
  addEventListener(event, () => cards.forEach((card) => card.guard()));
}
