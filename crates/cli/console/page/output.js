// A command's output, as it comes.

import { Screen } from "./ansi.js";
import { call, coalesced, decode, pause } from "./connection.js";
import { h, note } from "./dom.js";
import { size } from "./words.js";

/** While output comes faster than it is kept, the page draws only this much, this often. */
const FLOOD_MS = 400;
const FLOOD_BYTES = 8 << 10;
/** So much is laid out at once, after which the page takes input again. */
const SLICE_BYTES = 4 << 10;

/**
 * @param {string} run
 * @returns {Required<Component<Row>>}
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
  let [offset, hasGap] = [0, false];
  /** @type {number | undefined} Known once it has ended. */
  let total;
  let isRunning = true;
  /** @type {Uint8Array | undefined} The whole end of a flood, which is drawn once that abates. */
  let withheld;

  function explain() {
    const isCut = hasGap || screen.hasDropped;
    if (offset) remark.textContent = isCut ? `This is the end of ${size(offset)} of output.` : "";
    else if (isRunning) remark.textContent = "No output yet.";
    else if (total)
      remark.textContent = `It printed ${size(total)}. Output is kept only for sessions that are live while the console runs.`;
    else remark.textContent = total === 0 ? "No output was captured." : "";
  }

  /**
   * @param {Uint8Array} bytes
   * @param {boolean} isAnew They replace what is shown.
   */
  async function write(bytes, isAnew) {
    if (isAnew) [screen, decoder, hasGap] = [new Screen(pane), new TextDecoder(), true];
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
      if (at) await pause(0);
      const follows = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
      pane.hidden = false;
      screen.write(decoder.decode(bytes.subarray(at, at + SLICE_BYTES), { stream: true }));
      if (follows) pane.scrollTop = pane.scrollHeight;
    }
  }

  async function pull() {
    const tail = await call("output", { run, offset });
    const [bytes, isFlood] = [decode(tail.bytes), tail.offset > offset];
    offset = tail.offset + bytes.length;
    if (withheld && !isFlood) await write(withheld, true);
    withheld = isFlood && isRunning ? bytes : undefined;
    await write(withheld ? bytes.subarray(-FLOOD_BYTES) : bytes, isFlood);
    explain();
    if (withheld) await pause(FLOOD_MS).then(catchUp);
  }

  // The page as a whole tells of a lost connection, and then updates this again.
  const catchUp = coalesced(() => pull().catch(() => undefined));

  function update(/** @type {Row} */ { state, report }) {
    isRunning = state === "running";
    total = report ? report.stdout.bytes + report.stderr.bytes : undefined;
    if (offset === total) explain();
    else void catchUp();
  }

  return { node: h("div", "", pane, remark), update };
}
