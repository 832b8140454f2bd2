// Drives headless Chromium against a page on localhost.

import { execSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const check = (name, holds) => console.log(holds ? "ok" : "not ok", name);
const html = `<button onclick="fetch('/data').then(r => r.text()).then(t => document.title = t)">Go</button>`;
const server = createServer((request, response) => {
  response.setHeader("content-type", "text/html").end(request.url === "/data" ? "fetched" : html);
});
await once(server.listen(0, "127.0.0.1"), "listening");

const executablePath = execSync("command -v chromium").toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage();
await page.goto(`http://localhost:${server.address().port}/`);
await page.click("button");
await page.waitForFunction("document.title");
check("click and fetch", (await page.title()) === "fetched");
check("screenshot", (await page.screenshot({ path: "page.png" })).length > 1000);
check("pdf", (await page.pdf()).toString("latin1").startsWith("%PDF"));
await browser.close();
server.close();
