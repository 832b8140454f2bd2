import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  Fixture,
  becomes,
  eventually,
  launch,
  opened,
  pause,
  press,
  row,
  sees,
  tab,
} from "./fixture.js";

const browser = await launch();
after(() => browser.close());

const card = (page, hasText) => page.locator(".request", { hasText });
const armed = (page, text) => card(page, text).locator("button:enabled").first().waitFor();

/** Time enough for a press that must do nothing to have done it. */
const staysPending = async (fixture, ...scripts) => {
  await pause(1200);
  assert.deepEqual(fixture.pending(), scripts);
};

/** A page with a request from each of two sessions. Both have a job. */
async function twoRequests(t) {
  const fixture = Fixture.of(t);
  const page = await fixture.page(browser, undefined, { viewport: { width: 1100, height: 900 } });
  const sessions = [];
  for (const name of ["first", "second"]) {
    const session = await fixture.session("allow");
    const { job } = await session.sh("sleep 600", { background: true });
    await session.call("session.set_approval", { approval: "on" });
    sessions.push({ ...session, job, reply: session.sh(`touch ${name}`) });
    await card(page, `touch ${name}`).waitFor();
  }
  await armed(page, "touch second");
  await armed(page, "touch first");
  return { fixture, page, sessions };
}

test("requests are answered by click and by key", async (t) => {
  const fixture = Fixture.of(t);
  const page = await fixture.page(browser);
  await sees(page, "Nothing has run yet");
  const session = await fixture.session("on");

  fixture.write("sub/keep", "");
  let reply = session.sh("touch once", { cwd: "sub" });
  await sees(page.locator(".request"), `${fixture.workspace}/sub`);
  await sees(page, "Approval is needed to run a command");
  assert.match(await page.title(), /^\(1\)/);
  await press(page, "Allow once");
  assert.equal((await reply).exit_code, 0);
  assert.ok(fixture.has("sub/once"));

  reply = session.sh("touch denied");
  await armed(page, "touch denied");
  await page.keyboard.press("n");
  assert.equal((await reply).error, "not_approved");
  assert.ok(!fixture.has("denied"));
  await sees(row(page, "touch denied"), "not approved");

  reply = session.sh("sleep 600", { background: true });
  await armed(page, "sleep 600");
  await page.keyboard.press("a");
  await reply;
  assert.ok((await session.sh("sleep 600", { background: true })).job);
  await tab(page, "Grants");
  await sees(page.locator(".group", { hasText: "without asking" }), "sleep 600");
  await press(page, "Ask about these again");
  await sees(page, "No grants");
  reply = session.sh("sleep 600", { background: true });
  await press(page, "Allow once");
  await reply;
  await tab(page, "Timeline");

  const calls = ["a", "b"].map((id) => ({ id, name: "exec", arguments: { script: `echo ${id}` } }));
  reply = session.call("authorize", { calls });
  await page.getByLabel("Call a").uncheck();
  await press(page, "Allow once");
  assert.deepEqual((await reply).approved, ["b"]);
  await sees(row(page, "echo a"), "left out when the rest of its batch was approved");
  assert.equal(await row(page, "echo b").count(), 0);

  reply = session.sh("touch aborted");
  await sees(page, "touch aborted");
  await press(page, "Abort");
  assert.equal((await reply).error, "not_approved");
  await sees(row(page, "sleep 600"), "stopped");

  assert.equal(await page.locator(".policy.warning").count(), 0);
  await page.getByLabel("Permissions").selectOption("allow");
  await sees(page.locator(".policy.warning"), "Calls run without asking");
  assert.equal((await session.sh("true")).exit_code, 0);
});

test("a key pressed again and again answers only the request that was chosen", async (t) => {
  const { fixture, page, sessions } = await twoRequests(t);
  await card(page, "touch second").focus();
  for (const ms of [300, 300, 2000, 0]) {
    await page.keyboard.press("y");
    await pause(ms);
  }
  assert.equal((await sessions[1].reply).exit_code, 0);
  await staysPending(fixture, "touch first");

  await page.keyboard.press("j");
  await armed(page, "touch first");
  await page.keyboard.press("y");
  assert.equal((await sessions[0].reply).exit_code, 0);
});

test("a key that was meant for a withdrawn request answers no other", async (t) => {
  for (const [gone, left] of [
    ["second", "first"],
    ["first", "second"],
  ]) {
    const { fixture, page, sessions } = await twoRequests(t);
    await card(page, `touch ${gone}`).focus();
    await sessions[gone === "first" ? 0 : 1].call("session.close");
    await card(page, `touch ${gone}`).waitFor({ state: "detached" });
    for (const key of "yaqn") {
      await page.keyboard.press(key);
      // Quicker keys would count as typing, which is passed over anyway.
      await pause(1000);
    }
    await staysPending(fixture, `touch ${left}`);
  }
});

test("a second press does not answer the same session's next request", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("on"), fixture.page(browser)]);
  // It is pressed from within the page, the moment that the next card is there.
  await page.evaluate(() => {
    new MutationObserver((_, observer) => {
      const next = [...document.querySelectorAll(".request")].find((it) =>
        /next/.test(it.textContent),
      );
      if (!next) return;
      observer.disconnect();
      dispatchEvent(new KeyboardEvent("keydown", { key: "y" }));
      next.querySelector(".primary").click();
    }).observe(document.body, { childList: true, subtree: true });
  });
  void session.sh("true").then(() => session.sh("touch next"));
  await press(page, "Allow once");
  await armed(page, "touch next");
  await staysPending(fixture, "touch next");
});

test("a double press on a button does not reach the request that moves up", async (t) => {
  for (const name of ["Abort", "Deny", "Allow once"]) {
    const { fixture, page, sessions } = await twoRequests(t);
    const box = await card(page, "touch first").getByRole("button", { name }).boundingBox();
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
    // Whenever the other card arrives under the pointer, it is pressed at once.
    await page.evaluate(
      ([x, y]) => {
        const observer = new MutationObserver(() => {
          const under = document.elementFromPoint(x, y);
          if (!under.closest(".request")?.textContent.includes("touch second")) return;
          observer.disconnect();
          under.closest("button").click();
          window.wasPressed = true;
        });
        observer.observe(document.getElementById("approvals"), { childList: true });
      },
      [x, y],
    );
    await page.mouse.dblclick(x, y, { delay: 60 });
    await sessions[0].reply;
    await eventually(() => page.evaluate(() => window.wasPressed));
    await staysPending(fixture, "touch second");
    const { request, job } = sessions[1];
    assert.equal((await request("job.poll", { job })).running, true);
  }
});

test("typing answers nothing, in a list, in a field or beside one", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("on"), fixture.page(browser)]);
  const reply = session.sh("touch typed");
  await armed(page, "touch typed");
  await page.getByLabel("Permissions").focus();
  await page.keyboard.press("a");
  await staysPending(fixture, "touch typed");
  assert.equal(await page.getByLabel("Permissions").inputValue(), "on");
  await page.getByLabel("Search").press("y");
  await staysPending(fixture, "touch typed");
  await page.keyboard.press("Escape");
  for (const word of ["yarn", "a cart", "query", "cat", "java"]) {
    // Timers of one page fire in order, however busy the machine is.
    await page.evaluate(async (word) => {
      for (const key of word) {
        dispatchEvent(new KeyboardEvent("keydown", { key }));
        await new Promise((resolve) => setTimeout(resolve, 350));
      }
    }, word);
    await staysPending(fixture, "touch typed");
  }
  await page.keyboard.press("y");
  assert.equal((await reply).exit_code, 0);
});

test("a key approves nothing of which a part has not been on the screen", async (t) => {
  const fixture = Fixture.of(t);
  const session = await fixture.session("on");
  const page = await fixture.page(browser, undefined, { viewport: { width: 375, height: 600 } });
  const [lines, spaces] = ["\n".repeat(120), " ".repeat(3000)];
  for (const [index, call] of [
    { script: `echo a${lines}touch hidden${lines}` },
    { script: `echo a;${spaces}touch hidden` },
    { script: "sh", stdin: `echo a${lines}touch hidden` },
  ].entries()) {
    const reply = session.call("exec", call);
    await armed(page, "touch hidden");
    await page.evaluate(() => scrollTo(0, 0));
    await sees(card(page, "touch hidden"), "goes on after a long stretch of blank space");
    await page.keyboard.press("y");
    await staysPending(fixture, call.script);
    const { y } = await card(page, "touch hidden").getByText("touch hidden").boundingBox();
    assert.ok(y >= 0 && y < 600, `${index}: the key brings it into view`);
    await eventually(
      async () => (await page.keyboard.press("y"), await pause(1200), !fixture.pending().length),
    );
    assert.equal((await reply).exit_code, 0);
    await page.locator(".request").waitFor({ state: "detached" });
    assert.equal(await page.locator("#toast").textContent(), "");
  }
});

test("a request that goes unanswered, or outlives its reason, says what happened", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("on"), fixture.page(browser)]);
  const replies = [session.sh("touch one"), session.sh("touch two")];
  await sees(card(page, "touch two"), "the approval policy is on");
  await page.getByLabel("Permissions").selectOption("allow");
  await sees(card(page, "touch two"), "it was made before the policy became allow");
  await press(card(page, "touch one"), "Abort");
  await Promise.all(replies);
  await sees(await opened(page, "touch one"), "It was denied, and the session's work was aborted");
  await sees(await opened(page, "touch two"), "still waiting when the session's work was aborted");
});

test("a resumed session's old request says that allowing it runs nothing", async (t) => {
  const fixture = Fixture.of(t);
  const [session, page] = await Promise.all([fixture.session("on"), fixture.page(browser)]);
  void session.sh("touch old");
  await armed(page, "touch old");
  await session.child.end();
  await sees(card(page, "touch old"), "Its session is not live");
  const resumed = await fixture.open({ id: session.id });
  await sees(card(page, "touch old"), "Allowing it runs nothing now");
  await press(page, "Allow once");
  await sees(page.locator("#toast"), "Nothing ran");
  await page.locator(".request").waitFor({ state: "detached" });
  assert.ok(!fixture.has("old"));
  assert.equal((await resumed.sh("touch old")).exit_code, 0);
});

test("a request that waits while the page is in the background is notified once", async (t) => {
  const fixture = Fixture.of(t);
  const [session, { url }] = await Promise.all([fixture.session("on"), fixture.console()]);
  const page = await fixture.page(browser, "about:blank");
  // A headless browser has no desktop to notify, and no page of it is in the background.
  await page.addInitScript(() => {
    window.told = [];
    Object.defineProperty(document, "hidden", { get: () => Boolean(window.isAway) });
    document.hasFocus = () => !window.isAway;
    window.Notification = class {
      static permission = "default";
      static requestPermission = async () => (Notification.permission = "granted");
      constructor(title, { body }) {
        window.told.push(`${title}: ${body}`);
      }
      close = () => window.told.push("closed");
    };
  });
  await page.goto(url);
  await press(page, "Notify me of requests");
  const reply = session.sh("true");
  await press(page, "Allow once");
  await reply;
  await page.locator(".request").waitFor({ state: "detached" });
  await page.evaluate(() => (window.isAway = true));
  void session.sh("echo secret");
  await press(card(page, "echo secret"), "Deny");
  await becomes(
    () => page.evaluate(() => window.told),
    [
      "A request waits in project: Approval is needed to run a command: the approval policy is on.",
      "closed",
    ],
  );
});
