import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { after, test } from "node:test";
import { Fixture, becomes, eventually, launch, press, sees } from "./fixture.js";
import { rendered, wav } from "./samples.js";

const browser = await launch();
after(() => browser.close());

/** Has a command make these files. */
function make(fixture, files) {
  for (const [name, content] of Object.entries(files)) fixture.write(`seed/${name}`, content);
  fixture.cli("run", "--record", "-c", "cp seed/* .");
}

async function open(page, name, look) {
  await press(page, `Open ${name}`);
  await look(page.getByRole("dialog"));
  await press(page, "Close");
}

test("artifacts open in place", async (t) => {
  const fixture = Fixture.of(t);
  const { png, pdf, webm } = await rendered(browser, "<h1>A page</h1>");
  const text =
    "# Title\n\n- **bold** item\n\n![plot](a.png)\n\n| a | b |\n|---|---|\n| 1 | cell |\n";
  make(fixture, {
    "a.png": png,
    "a.pdf": pdf,
    "a.webm": webm,
    "a.wav": wav(),
    "a.md": text,
    "a.csv": 'name,n\n"x, ""y""",2\n',
    "a.html": '<p>Hello</p><img src="a.png">',
  });
  const page = await fixture.page(browser);
  const loads = (it, property) =>
    eventually(() => it.evaluate((node, name) => node[name] > 0, property));
  await open(page, "a.png", (box) => loads(box.locator("img"), "naturalWidth"));
  await open(page, "a.wav", (box) => loads(box.locator("audio"), "duration"));
  await open(page, "a.webm", (box) => loads(box.locator("video"), "videoWidth"));
  await open(page, "a.csv", (box) => box.getByRole("cell", { name: 'x, "y"' }).waitFor());
  await open(page, "a.md", async (box) => {
    await box.getByRole("heading", { name: "Title" }).waitFor();
    await sees(box.locator("li strong"), "bold");
    await box.getByRole("cell", { name: "cell" }).waitFor();
    await loads(box.locator("img"), "naturalWidth");
  });
  await open(page, "a.html", async (box) => {
    await sees(box.frameLocator("iframe"), "Hello");
    await loads(box.frameLocator("iframe").locator("img"), "naturalWidth");
  });
  await open(page, "a.pdf", async (box) => {
    assert.match(await box.locator("iframe").getAttribute("src"), /^blob:/);
    await eventually(() =>
      page.frames().some((frame) => frame.url().startsWith("chrome-extension:")),
    );
  });
});

test("tables and Markdown read as their authors meant, however they were saved", async (t) => {
  const fixture = Fixture.of(t);
  const prices = "Artikel;Preis\r\nTee, grün;1,50\r\n";
  make(fixture, {
    "bom.csv": `\ufeff${prices}`,
    "wide.tsv": Buffer.from(`\ufeff${prices.replaceAll(";", "\t")}`, "utf16le"),
    "a.md":
      "\ufeff# Notes\r\n\r\nR&amp;D, __bold__, [the guide][1] and *.py or *.js\r\n\r\n[1]: https://far.test/\r\n",
    "deep.md": `${">".repeat(20_000)} deep`,
  });
  const page = await fixture.page(browser);
  for (const name of ["bom.csv", "wide.tsv"]) {
    await open(page, name, async (box) => {
      await sees(box.locator("td.number"), "1,50");
      assert.deepEqual(await box.locator("th, td").allTextContents(), [
        "Artikel",
        "Preis",
        "Tee, grün",
        "1,50",
      ]);
    });
  }
  await open(page, "a.md", async (box) => {
    await box.getByRole("heading", { name: "Notes", exact: true }).waitFor();
    assert.equal(
      await box.locator(".prose p").textContent(),
      "R&D, bold, the guide and *.py or *.js",
    );
    assert.equal(await box.locator("strong").textContent(), "bold");
  });
  await open(page, "deep.md", (box) => sees(box, "deep"));
  const download = page.waitForEvent("download");
  await open(page, "bom.csv", (box) => press(box, "Download"));
  assert.equal(readFileSync(await (await download).path(), "utf8"), `\ufeff${prices}`);
});

test("a page keeps its style sheets and its links' styles, but shows no hidden file", async (t) => {
  const fixture = Fixture.of(t);
  fixture.write("earlier.css", "h1 { color: rgb(0, 0, 3) }");
  fixture.write("private.css", "h2 { color: rgb(0, 0, 4) }");
  fixture.write("stockade.toml", "[files]\ndeny = ['private.css']");
  symlinkSync("private.css", fixture.path("link.css"));
  const sheets = ["own.css?v=2", "earlier.css", "private.css", "link.css"].map(
    (it) => `<link rel=stylesheet href="${it}">`,
  );
  make(fixture, {
    "own.css": '@import "more.css"; body.report p { color: rgb(0, 0, 1) }',
    "more.css": "a:link { color: rgb(0, 0, 2) }",
    "a.html": `<!doctype html><html><head><title>Tab</title>${sheets.join("")}</head><body class=report>
      <h1>1</h1><h2>2</h2><p>Text</p><a href="other.html">Link</a><svg viewBox="0 0 9 9"><rect width=9 height=9 /></svg>`,
  });
  const page = await fixture.page(browser);
  await open(page, "a.html", async (box) => {
    const frame = box.frameLocator("iframe");
    const colour = (tag) => frame.locator(tag).evaluate((node) => getComputedStyle(node).color);
    await becomes(
      () => Promise.all(["h2", "p", "a", "h1"].map(colour)),
      [0, 1, 2, 3].map((it) => `rgb(0, 0, ${it})`),
    );
    await frame.getByText("Link").click();
    await frame.locator("rect").waitFor();
    assert.doesNotMatch(await frame.locator("body").innerText(), /Tab/);
  });
});

test("a transparent picture has a light ground in dark mode", async (t) => {
  const fixture = Fixture.of(t);
  const blank = await fixture.page(browser, "about:blank", { viewport: { width: 32, height: 32 } });
  make(fixture, { "clear.png": await blank.screenshot({ omitBackground: true }) });
  const page = await fixture.page(browser, undefined, { colorScheme: "dark" });
  await open(page, "clear.png", async (box) => {
    await eventually(() => box.locator("img").evaluate((node) => node.naturalWidth));
    const shown = [...(await box.locator("img").screenshot())];
    const red = await blank.evaluate(async (bytes) => {
      const pen = new OffscreenCanvas(32, 32).getContext("2d");
      pen.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), 0, 0);
      return pen.getImageData(12, 12, 1, 1).data[0];
    }, shown);
    assert.ok(red > 200, `${red}`);
  });
});

test("hostile text stays text, and hostile pages reach nothing", async (t) => {
  const fixture = Fixture.of(t);
  const [session, server] = await Promise.all([fixture.session("on"), fixture.server()]);
  const far = `http://127.0.0.1:${server.port}/`;
  const tag = "<img src=x onerror=alert(1)>";
  const script = `<script>document.body.append("ran"); fetch("${far}")</script>`;
  const files = {
    "page.html": `<p>Page</p>${script}<img src="${far}"><link rel=preconnect href="${far}">
      <meta http-equiv=refresh content="0;url=${far}"><iframe src="${far}"></iframe>
      <style>@import "${far}"; p { background: url(${far}) }</style><a href="${far}">away</a>
      <form action="${far}"><button>send</button></form>`,
    "picture.svg": `<svg xmlns="http://www.w3.org/2000/svg">${script}<image href="${far}"/></svg>`,
    "notes.md": `${tag}\n\n[link](javascript:alert) ![far](${far})`,
    "rows.csv": `${tag}\n${tag}`,
    [`${tag}\u202e.txt`]: `${tag}\n`,
  };
  for (const [name, content] of Object.entries(files)) fixture.write(`seed/${name}`, content);
  const page = await fixture.page(browser, undefined, { viewport: { width: 375, height: 700 } });
  page.on("dialog", () => fixture.errors.push(new Error("a script ran")));

  const reply = session.sh(
    `cp seed/* .; printf '${tag}\\e]8;;${far}\\a\u202e\\e[8m${"x".repeat(300)}'`,
  );
  await sees(page.locator(".request"), tag);
  await sees(page.locator(".request"), "\\u{202e}");
  const fits = () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);
  assert.ok(await fits());
  await press(page, "Allow once");
  await reply;
  await sees(page.getByRole("log"), `${tag}\\u{202e}xxx`);
  await sees(page.locator(".files"), `${tag}\\u{202e}.txt`);
  await press(page, "Show diff");
  await sees(page.locator(".added"), `+${tag}`);
  assert.ok(await fits());
  assert.equal(await page.locator("main img, #view a:not([href^='#'])").count(), 0);

  for (const name of ["notes.md", "rows.csv"]) {
    await open(page, name, async (box) => {
      await sees(box, tag);
      assert.equal(await box.locator(".body :is(img, a)").count(), 0);
    });
  }
  await open(page, "picture.svg", async (box) => {
    assert.equal(await box.locator("iframe").getAttribute("sandbox"), "");
    await box.frameLocator("iframe").locator("img").waitFor({ state: "attached" });
  });
  await open(page, "page.html", async (box) => {
    const frame = box.frameLocator("iframe");
    await frame.getByText("away").click();
    await frame.getByText("send").click({ noWaitAfter: true });
    assert.doesNotMatch(await frame.locator("body").innerText(), /\bran\b/);
    assert.equal(await frame.locator("body").evaluate(() => origin), "null");
  });
  assert.equal(server.connections, 0);
  // The same server is within this browser's reach.
  await page.goto(far);
  assert.ok(server.connections > 0);
});
