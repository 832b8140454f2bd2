// Prints the figures of `bench/run console` as JSON.

import { copyFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { Fixture, launch, row, sees } from "./fixture.js";

const [RUNS, CHANGING] = [10_000, 100];
const FLOOD = "yes 'a line of ordinary length, as a build or a test prints it' | head -c 1G";
const [browser, fixture] = [await launch(), new Fixture()];
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** From the start of the navigation to the frame that shows a row, with nothing cached. */
async function firstPage(url) {
  const page = await fixture.page(browser, "about:blank");
  await page.addInitScript(() => {
    window.shown = new Promise(function look(resolve) {
      const isThere = document.querySelector(".activity");
      requestAnimationFrame(() => (isThere ? resolve(performance.now()) : look(resolve)));
    });
  });
  const times = [];
  for (let turn = 0; turn < 11; turn++) {
    await page.goto(url, { waitUntil: "commit" });
    times.push(await page.evaluate(() => window.shown));
    await page.goto("about:blank");
  }
  return median(times);
}

/** How long the console takes to say that no row matches. */
async function search(url, call, place) {
  const start = performance.now();
  const body = JSON.stringify({ ...place, search: "no-such-word" });
  const { rows } = await (await fetch(`${url}api/${call}`, { method: "POST", body })).json();
  if (rows.length) throw new Error("something matched");
  return performance.now() - start;
}

async function timed(session) {
  const times = [];
  for (let turn = 0; turn < 3; turn++) times.push((await session.sh(FLOOD)).duration_ms);
  return median(times);
}

try {
  const session = await fixture.session("allow", "--history-runs", `${RUNS}`);
  const unwatched = await timed(session);
  await session.sh("echo first > count");
  const { url } = await fixture.console();
  const timeline = `${url}#session=${session.id}`;
  const few = await firstPage(timeline);

  const page = await fixture.page(browser, timeline);
  await sees(row(page, "echo first"), "exit 0");
  await page.evaluate(() => {
    let last = performance.now();
    window.stall = 0;
    setInterval(() => {
      window.stall = Math.max(window.stall, performance.now() - last);
      last = performance.now();
    }, 4);
  });
  const watched = await timed(session);
  const stall = await page.evaluate(() => window.stall);
  await page.close();

  for (let run = RUNS; run > 0; run--)
    await session.sh(run > CHANGING ? "echo x" : `echo ${run} | tee count`);
  // Keeping a run takes longer the more there are, so the older ones are copies.
  const state = join(fixture.home, ".local/state/stockade/workspaces");
  const runs = join(state, readdirSync(state)[0], "history/2/runs");
  const real = readdirSync(runs);
  for (let copy = real.length; copy < RUNS; copy++) {
    copyFileSync(
      join(runs, real[0]),
      join(runs, `${(copy * 1000).toString(16)}-0-0-run-${copy}.1`),
    );
  }
  const many = await firstPage(timeline);
  const kept = await firstPage(`${url}#workspace=${encodeURIComponent(fixture.workspace)}`);
  const searches = [];
  for (let turn = 0; turn < 6; turn++)
    searches.push(await search(url, "kept", { workspace: fixture.workspace }));
  const inSession = await search(url, "timeline", { session: session.id });
  const found = { first: searches[0], again: median(searches.slice(1)), inSession };
  console.log(JSON.stringify({ few, many, kept, stall, watched, unwatched, ...found }));
} finally {
  await fixture.close();
  await browser.close();
}
