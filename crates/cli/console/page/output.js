// A command's output, as it comes.

import { Screen } from "./ansi.js";
import { call, decode, pause } from "./connection.js";
import { h, note } from "./dom.js";
import { size } from "./words.js";

/** While output comes faster than it is kept, the page takes only this much, this often. */
const FLOOD_MS = 400;
const FLOOD_BYTES = 16 << 10;

/**
 * @param {string} run
 * @returns {Required<Component<Activity>>}
 */
export function output(run) {
  const pane = h("pre", {
    className: "output",
    tabIndex: 0,
    role: "log",
    ariaLabel: "Output",
    ariaLive: "off",
    hidden: true,
  });
  const remark = note("");
  let [screen, decoder] = [new Screen(pane), new TextDecoder()];
  let [offset, hasGap, isPulling, isStale] = [0, false, false, false];
  /** @type {number | undefined} Known once it has ended. */
  let total;
  let isRunning = true;

  function explain() {
    const isCut = hasGap || screen.hasDropped;
    if (offset) remark.textContent = isCut ? `This is the end of ${size(offset)} of output.` : "";
    else if (isRunning) remark.textContent = "No output yet.";
    else if (total)
      remark.textContent = `It printed ${size(total)}. Output is kept only for sessions that are live while the console runs.`;
    else remark.textContent = total === 0 ? "No output was captured." : "";
  }

  async function pull() {
    const tail = await call("output", { run, offset });
    const [bytes, isFlood] = [decode(tail.bytes), tail.offset > offset];
    const shown = isFlood && hasGap && isRunning ? bytes.subarray(-FLOOD_BYTES) : bytes;
    if (isFlood) [screen, decoder, hasGap] = [new Screen(pane), new TextDecoder(), true];
    offset = tail.offset + bytes.length;
    if (bytes.length) {
      const follows = isFlood || pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
      pane.hidden = false;
      screen.write(decoder.decode(shown, { stream: true }));
      if (follows) pane.scrollTop = pane.scrollHeight;
    }
    explain();
    if (isFlood) await pause(FLOOD_MS);
  }

  async function update(/** @type {Activity} */ { state, report }) {
    isRunning = state === "running";
    total = report ? report.stdout.bytes + report.stderr.bytes : undefined;
    if (offset === total) return explain();
    isStale = true;
    if (isPulling) return;
    for (isPulling = true; isStale;) {
      isStale = false;
      // The page as a whole tells of a lost connection, and then updates this again.
      await pull().catch(() => undefined);
    }
    isPulling = false;
  }

  return { node: h("div", "", pane, remark), update };
}
