// The keyboard's shortcuts. Each presses something that is on the page.

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} step */
function move(step) {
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

/**
 * Answers the request that has the focus, or else the first.
 * @param {KeyboardEvent} event
 */
function answer({ key, repeat }) {
  const request = all(".request:focus-within")[0] ?? all(".request")[0];
  if (!request || repeat) return;
  // Nothing is answered unseen: the first press only brings it into view.
  const { top, bottom } = request.getBoundingClientRect();
  if (bottom < 100 || top > innerHeight - 100) return request.focus();
  [...request.querySelectorAll("button")].find((it) => it.ariaKeyShortcuts === key)?.click();
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || all("dialog").length) return;
  // In a list of options a letter would choose one, and `a` and `n` would widen the policy.
  if (target instanceof HTMLSelectElement && /^[a-z]$/i.test(key)) event.preventDefault();
  // So would an arrow, unless the list is open.
  if (
    target instanceof HTMLSelectElement &&
    /^(Arrow|Page|Home|End)/.test(key) &&
    target.showPicker
  ) {
    event.preventDefault();
    target.showPicker();
  }
  if (/^[yanq]$/.test(key)) answer(event);
  else if (/^[123]$/.test(key)) all("#tabs:not([hidden]) a")[Number(key) - 1]?.click();
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "]" || key === "[") switchPlace(key === "]" ? 1 : -1);
}
