// Stages a session and saves a picture of every view: node test/screenshots.js FOLDER
// `timeline-light.png` is the README's.

import { join } from "node:path";
import { Fixture, launch, press, row, sees } from "./fixture.js";
import { rendered, wav } from "./samples.js";

const [browser, fixture] = [await launch(), new Fixture("shop")];
const viewport = { width: 1120, height: 800 };
const page = await fixture.page(browser, undefined, { viewport });

async function save(name) {
  const looks = [
    ["light", "light", viewport],
    ["dark", "dark", viewport],
    ["phone", "light", { width: 375, height: 800 }],
  ];
  for (const [look, colorScheme, size] of looks) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.setViewportSize(size);
    await page.mouse.move(0, 0);
    await page.waitForTimeout(look === "dark" ? 100 : 700);
    await page.evaluate((home) => {
      const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      for (let it; (it = texts.nextNode());) it.data = it.data.replaceAll(home, "/home/dev");
    }, fixture.home);
    await page.screenshot({ path: join(process.argv[2], `${name}-${look}.png`) });
  }
  await page.setViewportSize(viewport);
}

const bars = [40, 90, 70, 150, 190].map(
  (high, at) =>
    `<rect x="${40 + 84 * at}" y="${210 - high}" width="60" height="${high}" fill="#4f7fd9"/>`,
);
const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="480" height="220">${bars.join("")}</svg>`;
const { png, pdf, webm } = await rendered(browser, svg);
const artifacts = {
  "sales.png": png,
  "sales.pdf": pdf,
  "sales.svg": svg,
  "demo.webm": webm,
  "chime.wav": wav(),
  "sales.csv": "month,orders,revenue\nJanuary,412,10230.50\nFebruary,980,24110.00\n",
  "report.html": '<h1>Sales</h1><p>By month, with <a href="#">notes</a>.</p><img src="sales.png">',
  "notes.md":
    "# Sales\n\nOrders **doubled** after `cart.py` changed.\n\n1. Totals\n   - by month\n2. Refunds\n\n> Not audited.\n\n| Month | Orders |\n|---|---|\n| January | 412 |\n\n![Sales](sales.png)\n",
};
for (const [name, content] of Object.entries(artifacts)) fixture.write(`seed/${name}`, content);
fixture.write(".env", "KEY=value\n");
fixture.write(
  "cart.py",
  "def total(items):\n    net = sum(item.price for item in items)\n    return net * 1.19\n",
);
fixture.write(
  "Makefile",
  "report:\n\t@mkdir -p out; cp seed/* out\ntest:\n\t@python3 -B check.py\n",
);
fixture.write(
  "check.py",
  String.raw`import time
held = []
for at, name in enumerate(["empty_cart", "adds_tax", "rounds_total", "refund"]):
    end = time.time() + 0.9
    held.append(b"x" * (at + 1) * 9_000_000)
    while time.time() < end: time.sleep(0.0002 * (at % 2)); sum(range(9000))
    print(f"test_{name:20} \033[" + ("32mpassed" if at < 3 else "33mskipped") + "\033[0m", flush=True)
time.sleep(600)`,
);

try {
  await sees(page, "Nothing has run yet");
  await save("empty");
  await (await fixture.session("on")).call("session.close");
  const { port } = await fixture.server();
  const session = await fixture.session(
    "allow",
    "--add-host",
    "rates.test=127.0.0.1",
    "--ask-timeout",
    "50ms",
    "--publish",
    "auto",
  );
  await page.locator("#places a", { hasText: session.id.slice(-4) }).click();
  await save("no-commands");
  await session.sh("make report");
  await session.sh(`cat .env; curl -fsS http://rates.test:${port}/`);
  await session.sh("sed -i 's/net \\* 1.19/round(net * 1.19, 2)/' cart.py");
  await sees(page, "sed -i");
  await page.keyboard.press("2");
  await sees(page, "+    return round");
  await save("changes");
  fixture.write("cart.py", "edited\n");
  await press(row(page, "sed"), "Undo…");
  await save("undo");
  await press(page, "Close");
  await row(page, "make report").locator("> summary").click();
  for (const name of Object.keys(artifacts)) {
    await press(page, `Open out/${name}`);
    if (name.endsWith(".pdf")) await page.waitForTimeout(4000);
    await save(`artifact-${name}`);
    await press(page, "Close");
  }
  await page.keyboard.press("3");
  await save("denials");
  await press(page.locator(".denial", { hasText: "Connect" }), "Always allow");
  await press(page.locator(".denial", { hasText: "Read" }), "Grant to session");
  await page.keyboard.press("4");
  await session.sh("exec python3 -m http.server 8741 2> /dev/null", { background: true });
  await save("grants");
  fixture.cli("checkpoint", "before-tidying");
  fixture.write("legacy.py", "print('unused')\n");
  await session.sh(
    "mkdir gen; for n in $(seq 350); do echo $n > gen/$n.json; done; rm legacy.py; mv Makefile GNUmakefile; seq 2000 > rates.py",
  );
  await page.keyboard.press("5");
  await press(page, "Changes since");
  await save("checkpoints");
  await page.keyboard.press("1");
  await save("many-files");
  fixture.cli("undo");
  await page.getByLabel("Search").fill("file:py");
  await save("search");
  await page.getByLabel("Search").fill("");
  for (const [name, rate] of [
    ["flat-rate", "0.19"],
    ["by-country", "RATES[country]"],
  ]) {
    fixture.cli("run", "--fork", name, "-c", `echo 'rate = ${rate}' | tee tax.py >> cart.py`);
  }
  await page.getByRole("link", { name: "Forks" }).click();
  await save("forks");
  fixture.write("cart.py", "edited again\n");
  await press(page.locator(".fork").first(), "Apply…");
  await save("apply");
  await press(page, "Close");
  await session.sh("make test", { background: true });
  await page.keyboard.press("1");
  await sees(page, "skipped");
  await session.call("session.set_approval", { approval: "on" });
  void session.sh("git commit -am 'Round the total to cents'");
  await save("timeline");
  await press(page, "Deny");
  await row(page, "cat .env").locator("> summary").click();
  await save("details");
  const calls = [
    { id: "1", name: "fs.edit", arguments: { path: "cart.py", old: "edited", new: "one\ntwo" } },
    { id: "2", name: "exec", arguments: { argv: ["ls", "a b"], mode: "full-access" } },
  ];
  void session.call("authorize", { calls });
  await page.locator("#places a[href^='#workspace']").click();
  await save("batch-and-recorded");
} finally {
  await fixture.close();
  await browser.close();
}
