// Prints the figures of `bench/run console` as JSON.

import { World, launch, row, sees } from "./fixture.js";

const RUNS = 10_000;
const FLOOD = "yes 'a line of ordinary length, as a build or a test prints it' | head -c 1G";
const [browser, world] = [await launch(), new World()];
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** From the start of the navigation to the frame that shows a row, with nothing cached. */
async function firstPage(url) {
  const page = await world.page(browser, "about:blank");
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

async function timed(session) {
  const times = [];
  for (let turn = 0; turn < 3; turn++) times.push((await session.sh(FLOOD)).duration_ms);
  return median(times);
}

try {
  const session = await world.session("allow", "--history-runs", `${RUNS}`);
  const unwatched = await timed(session);
  await session.sh("echo first > count");
  const { url } = await world.console();
  const timeline = `${url}#session=${session.id}`;
  const few = await firstPage(timeline);

  const page = await world.page(browser, timeline);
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

  for (let run = 1; run < RUNS; run++) await session.sh(`echo ${run} | tee count`);
  const many = await firstPage(timeline);
  const kept = await firstPage(`${url}#workspace=${encodeURIComponent(world.workspace)}`);
  console.log(JSON.stringify({ few, many, kept, stall, watched, unwatched }));
} finally {
  await world.close();
  await browser.close();
}
