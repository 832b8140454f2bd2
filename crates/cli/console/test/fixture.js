// A home folder of its own, with real sessions, a real console and a page that shows it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { chromium, firefox } from "playwright-core";

const BINARY =
  process.env.STOCKADE_BINARY ??
  fileURLToPath(new URL("../../../../target/debug/stockade", import.meta.url));

const TIMEOUT_MS = Number(process.env.STOCKADE_TEST_TIMEOUT_MS ?? 60_000);

const installed = (name) =>
  process.env.PATH.split(":")
    .map((folder) => join(folder, name))
    .find(fs.existsSync);

/** Neither browser can reach any host but 127.0.0.1. */
export function launch() {
  if (process.env.STOCKADE_BROWSER === "firefox") {
    // Playwright 1.64 and later send a WebDriver command that Firefox ESR 153 lacks.
    const executablePath = installed("firefox-esr") ?? installed("firefox");
    const firefoxUserPrefs = { "network.dns.disabled": true };
    return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs });
  }
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  return chromium.launch({ executablePath: installed("chromium"), args });
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Waits for something that must happen. The bound only keeps a failure from hanging. */
export async function eventually(hasHappened) {
  for (const start = Date.now(); !(await hasHappened());) {
    if (Date.now() - start > TIMEOUT_MS) throw new Error(`never happened: ${hasHappened}`);
    await pause(30);
  }
}

export class Fixture {
  home = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "stockade-console")));
  /** What the page threw. */
  errors = [];
  #closers = [];

  constructor(name = "project") {
    this.workspace = join(this.home, name);
    fs.mkdirSync(this.workspace);
    this.options = {
      cwd: this.workspace,
      env: {
        HOME: this.home,
        PATH: "/usr/local/bin:/usr/bin:/bin",
        STOCKADE_ISOLATION: process.env.STOCKADE_ISOLATION,
      },
    };
  }

  /** One that ends with the test. */
  static of(test) {
    const fixture = new Fixture();
    test.after(() => fixture.close());
    return fixture;
  }

  async close() {
    for (const close of this.#closers.reverse()) await close();
    execFileSync("chmod", ["-R", "u+rwX", this.home]);
    fs.rmSync(this.home, { recursive: true, maxRetries: 5 });
    if (this.errors.length) throw this.errors[0];
  }

  path = (name) => join(this.workspace, name);
  has = (name) => fs.existsSync(this.path(name));
  read = (name) => fs.readFileSync(this.path(name), "utf8");

  write(name, content) {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
  }

  cli = (...words) => execFileSync(BINARY, words, { ...this.options, encoding: "utf8" });

  start(...words) {
    const child = spawn(BINARY, words, { ...this.options, stdio: ["pipe", "pipe", "inherit"] });
    child.ended = once(child, "exit");
    child.end = () => (child.kill("SIGKILL"), child.ended);
    this.#closers.push(child.end);
    return child;
  }

  /** A server on loopback, which notes the target of each request. */
  async server(answer = (_, response) => response.end("hello"), port = 0) {
    const heard = [];
    const server = createServer(
      (request, response) => (heard.push(request.url), answer(request, response)),
    );
    server.on("connection", () => (found.connections += 1));
    const close = () =>
      new Promise((resolve) => (server.close(resolve), server.closeAllConnections()));
    await once(server.listen(port, "127.0.0.1"), "listening");
    this.#closers.push(close);
    const found = { port: server.address().port, heard, connections: 0, close };
    return found;
  }

  session = (approval, ...flags) => this.open({ approval }, ...flags);

  /** Opens a session in a process of its own. A call gives its result, or else its error. */
  async open(params, ...flags) {
    const [child, replies] = [this.start("serve", ...flags), new EventEmitter()];
    createInterface(child.stdout).on("line", (line) => {
      const { id, result, error } = JSON.parse(line);
      if (id) replies.emit(id, error ? { error: error.data.code } : result);
    });
    let sent = 0;
    const request = async (method, params) => {
      child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: `${++sent}`, method, params })}\n`);
      const ended = child.ended.then(() => [{ error: "the server has ended" }]);
      return (await Promise.race([once(replies, `${sent}`), ended]))[0];
    };
    const { session } = await request("session.open", params);
    const call = (method, params) => request(method, { session, ...params });
    const sh = (script, more) => call("exec", { script, ...more });
    return { id: session, child, request, call, sh };
  }

  /** The scripts of the requests that wait, which shows from outside that none was answered. */
  pending() {
    const requests = JSON.parse(this.cli("approve", "--json"));
    return requests.map((it) => it.calls[0].arguments.script);
  }

  async console(...flags) {
    const child = this.start("ui", ...flags);
    const [url] = await once(createInterface(child.stdout), "line");
    return { url, child, end: child.end };
  }

  async page(browser, url, options = {}) {
    const context = await browser.newContext(options);
    this.#closers.push(() => context.close());
    context.setDefaultTimeout(TIMEOUT_MS);
    const page = await context.newPage();
    page.on("pageerror", (error) => this.errors.push(error));
    await page.goto(url ?? (await this.console()).url);
    return page;
  }
}

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

export const sees = (within, text) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();

/** The row of the timeline whose command has this text. */
export const row = (page, hasText) =>
  page.locator(".activity", { has: page.locator("> summary > code", { hasText }) }).first();

/** The commands of the rows on show. */
export const commands = (page) => page.locator(".activity > summary > code").allTextContents();

export const tab = (page, name) =>
  page.locator("#tabs").getByRole("link", { name, exact: true }).click();

/** Waits until `read` gives what is wanted, and fails with the difference. */
export async function becomes(read, wanted) {
  let last;
  await eventually(async () => isDeepStrictEqual((last = await read()), wanted)).catch(() =>
    assert.deepEqual(last, wanted),
  );
}

/** Opens a row, unless it is open. */
export async function opened(page, hasText) {
  const found = row(page, hasText);
  await found.evaluate((node) => (node.removeAttribute("data-unasked"), (node.open = true)));
  return found;
}
