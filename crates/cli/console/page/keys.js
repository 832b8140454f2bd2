// The keyboard's shortcuts. Each presses something that is on the page.

import { buttonForKey } from "./approvals.js";
import { byId, toast } from "./dom.js";

/** A letter is part of a word, and no answer, if another character comes so soon before it. */
const BEFORE_MS = 1000;
/** The same after it. It is short only where the focus has rested on the request. */
const AFTER_MS = { rested: 200, otherwise: 700 };

let [typedAt, movedAt] = [-Infinity, -Infinity];
/** @type {{key: string, timer: number, chosen: HTMLElement} | undefined} */
let answering;

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} step */
function move(step) {
  movedAt = performance.now();
  const stops = all(".request, .activity > summary, .denial");
  const at = stops.findIndex((it) =>
    (it.closest(".activity") ?? it).contains(document.activeElement),
  );
  stops[Math.max(0, Math.min(stops.length - 1, at + step))]?.focus();
}

/** @param {number} step */
function switchPlace(step) {
  const links = all("#places a");
  links[links.findIndex((it) => it.ariaCurrent) + step]?.click();
}

function endAnswer() {
  clearTimeout(answering?.timer);
  answering?.chosen.classList.remove("pressed");
  answering = undefined;
}

function noteTyping() {
  if (answering) toast("That looked like typing, so nothing was answered.");
  endAnswer();
  typedAt = performance.now();
}

/** @param {KeyboardEvent} event */
function answer({ key, repeat }) {
  if (repeat) return;
  if (performance.now() - typedAt < BEFORE_MS) return noteTyping();
  const chosen = buttonForKey(key);
  if (!chosen) return;
  // A word that starts with j or k puts the focus there by itself.
  const hasRested =
    chosen.closest(".request:focus-within") && performance.now() - movedAt > BEFORE_MS;
  const delay = hasRested ? AFTER_MS.rested : AFTER_MS.otherwise;
  // A button that has been disabled meanwhile takes no click.
  answering = { key, chosen, timer: setTimeout(() => (endAnswer(), chosen.click()), delay) };
  chosen.classList.add("pressed");
}

/**
 * A letter or an arrow would choose an option unseen, and so could widen the policy.
 * @param {KeyboardEvent} event
 * @param {HTMLSelectElement} list
 */
function inList(event, list) {
  const isArrow = /^(Arrow|Page|Home|End)/.test(event.key);
  if (isArrow || /^\S$/.test(event.key)) event.preventDefault();
  if (isArrow) list.showPicker?.();
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || all("dialog").length) return;
  if (target instanceof HTMLSelectElement) return inList(event, target);
  const isTyped = /^(.|Backspace|Escape)$/u.test(key);
  if (answering) return isTyped && key !== answering.key ? noteTyping() : undefined;
  if (target instanceof HTMLInputElement && target.type !== "checkbox") {
    if (key === "Escape") target.blur();
  } else if (/^[yanq]$/.test(key)) answer(event);
  else if (/^[1-6]$/.test(key)) all("#tabs:not([hidden]) a")[Number(key) - 1]?.click();
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "]" || key === "[") switchPlace(key === "]" ? 1 : -1);
  else if (key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (/^\S$/u.test(key) || (key === " " && performance.now() - typedAt < BEFORE_MS))
    noteTyping();
}
