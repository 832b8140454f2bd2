/** A client on Windows, with a stand-in for `wsl.exe`. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test, type TestContext } from "node:test";

import { binary, Client, type ClientOptions, type StockadeError } from "../src/index.js";
import { ROOT } from "./fixture.js";

const FOLDER = "My $(App) 'é'";
const WORKSPACE = `C:\\${FOLDER}`;
const NOTES = "D:\\$notes";
const BINARY = binary();
delete process.env.STOCKADE_BINARY;
Object.defineProperty(process, "platform", { value: "win32" });

function windows(t: TestContext, options: ClientOptions = {}, files: string[] = []) {
  const home = fs.mkdtempSync("/var/tmp/stockade-sdk-");
  for (const folder of ["bin", "Windows/System32", `drives/c/${FOLDER}`, "drives/d"]) {
    fs.mkdirSync(`${home}/${folder}`, { recursive: true });
  }
  fs.symlinkSync(`${ROOT}sdk/tools/wsl.exe`, `${home}/Windows/System32/wsl.exe`);
  fs.symlinkSync(BINARY, `${home}/bin/stockade`);
  for (const file of ["drives/d/$notes", ...files]) fs.writeFileSync(`${home}/${file}`, "far");
  process.env.SYSTEMROOT = `${home}/Windows`;
  const client = new Client({ ...options, env: { HOME: home, PATH: "/usr/bin:/bin" } });
  t.after(async () => {
    await client.close();
    fs.rmSync(home, { recursive: true });
  });
  return { home, open: () => client.open({ workspace: WORKSPACE, approval: "allow" }) };
}

test("the default is WSL, with paths translated both ways", async (t) => {
  const { home, open } = windows(t);
  const session = await open();
  assert.equal(fs.readFileSync(`${home}/wsl-arguments`, "utf8"), "stockade\nserve\n");
  assert.equal(session.workspace, WORKSPACE);
  await session.write(`${WORKSPACE}\\src\\a`, "one");
  assert.equal(fs.readFileSync(`${home}/drives/c/${FOLDER}/src/a`, "utf8"), "one");
  assert.equal((await session.exec("cat a", { cwd: `${WORKSPACE}\\src` })).stdout.text, "one");
  const refusal = await session.readText(NOTES).catch((error: unknown) => error);
  assert.deepEqual((refusal as StockadeError).denial?.grant, ["--allow-read", NOTES]);
});

test("no shell reads the options", async (t) => {
  const session = await windows(t, { options: ["--allow-read", NOTES] }).open();
  assert.equal(await session.readText(NOTES), "far");
});

test("a download has no name that Windows would take for a path", async (t) => {
  const { home, open } = windows(t);
  const session = await open();
  await session.exec("mkdir out; echo x > 'out/..\\C:a'; ln -s . out/link");
  assert.deepEqual(await session.download("out", `${home}/copy`), ["link"]);
  assert.deepEqual(fs.readdirSync(`${home}/copy`), ["..\uf05cC\uf03aa"]);
});

test("an error of WSL itself is readable", async (t) => {
  await assert.rejects(windows(t, {}, ["no-distribution"]).open(), /There is no distribution/);
});
