import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Fixture, eventually, launch, press, row, sees } from "./fixture.js";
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
  assert.equal(await page.locator("main img, #view a").count(), 0);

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
