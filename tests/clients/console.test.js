// The web console in headless Chromium.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { REPOSITORY, browse, eventually, latch, listen, world } from "./support.js";

const AGENT = `
[agents.default]
model = "mock"
workspace = "work space"
approval = { write_file = "ask" }
exec.confine = false
`;
const call = (...words) => JSON.stringify(words);
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const see = (page, text) => page.locator("main").getByText(text).first().waitFor();
const go = (page, name) => page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();

async function type(page, text) {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await page.keyboard.press("Enter");
}

async function chat(t, config, reply, options) {
  const its = await world(t, config, reply);
  const server = await its.serve();
  const page = await browse(t, server.link, options);
  t.after(() => assert.deepEqual(page.faults, []));
  const begin = async (text) => {
    await page.getByRole("link", { name: "New session" }).first().click();
    await page.getByRole("radio", { name: /^default/ }).waitFor();
    await type(page, text);
    await page.waitForURL(/sessions\/ses_/);
    return page.url().split("/").at(-1);
  };
  return { ...its, server, page, begin };
}

test("the printed link signs in, and a wrong token is explained", async (t) => {
  const { server, page } = await chat(t, AGENT);
  await see(page, "Nothing waits for you");
  assert.doesNotMatch(page.url(), /token/);
  await press(page, "Sign out");
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await see(page, "did not accept that token");
  await page.getByLabel("Token").fill(server.token);
  await page.keyboard.press("Enter");
  await see(page, "Nothing waits for you");
  await page.goto(`${server.url}/#/sessions/ses_none`);
  await see(page, "There is no such session");
});

test("a reply streams, and is shown as Markdown", async (t) => {
  const rest = latch();
  const { page, begin } = await chat(t, AGENT, async (wire) => {
    wire.text("The tide is **high** today.\n\nSee the table");
    await rest;
    wire.say(":\n\n| Port | Metres |\n|---|--:|\n| Cádiz | 3.1 |\n\n- [a chart](https://example.com/chart)\n");
  });
  await begin("How is the tide?");
  await page.locator(".prose strong", { hasText: "high" }).waitFor();
  rest.open();
  await page.getByRole("cell", { name: "Cádiz" }).waitFor();
  assert.equal(await page.getByRole("link", { name: "a chart" }).getAttribute("href"), "https://example.com/chart");
  await page.getByRole("heading", { name: "How is the tide?" }).waitFor();
});

test("an approval shows its diff, outlasts kill -9, and runs once", async (t) => {
  const { server, serve, page, begin, read, workspace } = await chat(t, AGENT);
  fs.writeFileSync(path.join(workspace, "tide.txt"), "low\n");
  await begin(call("write_file", { path: "tide.txt", content: "high\n" }));
  await go(page, "Inbox");
  assert.deepEqual(
    await page
      .locator(".diff > span")
      .first()
      .waitFor()
      .then(() => page.locator(".diff > span").allTextContents()),
    ["@@ -1 +1 @@\n", "-low\n", "+high\n"],
  );
  await server.crash();
  await press(page, "Allow");
  await see(page, "cannot be reached");
  await serve();
  await press(page, "Allow");
  await see(page, "Nothing waits for you");
  await eventually("the write", () => read("tide.txt") === "high\n");
});

test("a denial can say what to do instead", async (t) => {
  const { page, begin, read } = await chat(t, AGENT);
  await begin(call("exec", { command: "echo ran > ran.txt" }));
  assert.equal(await page.locator(".ask .code").textContent(), "echo ran > ran.txt");
  await page.getByLabel("What to do instead").fill("Only look");
  await page.keyboard.press("Enter");
  await see(page, "You said: Only look");
  await see(page, "denied");
  assert.equal(read("ran.txt"), "");
});

test("a question is answered after its turn has moved on", async (t) => {
  const { page, begin } = await chat(t, `${AGENT}\n[timeouts]\nquestion_foreground = "0s"`);
  await begin(call("ask_user", { question: "Which port?", options: ["Cádiz", "Vigo"] }));
  await see(page, /The result is .*pending/);
  await see(page, /Expires in/);
  await press(page, "Vigo");
  await see(page, /You said: \[Background tool result\]/);
  await page.locator(".prose", { hasText: '"answer":"Vigo"' }).waitFor();
});

test("a form is drawn from its schema", async (t) => {
  const server = JSON.stringify([process.execPath, path.join(REPOSITORY, "tests/clients/mcp-server.js")]);
  const { page, begin, requests } = await chat(t, `${AGENT}tools = ["harbour__*"]\n[mcp.harbour]\ncommand = ${server}`);
  await begin(call("harbour__book", {}));
  await press(page, "Allow");
  await page.getByRole("textbox", { name: "Port" }).fill("Vigo");
  await page.getByLabel("berth").fill("7");
  await page.getByLabel("tide").selectOption("low");
  await page.getByLabel("mate").check();
  await page.getByLabel("Take a pilot").check();
  await press(page, "Submit");
  await see(page, "The result is");
  const { content } = JSON.parse(requests.at(-1).messages.at(-1).content);
  assert.deepEqual(content, { port: "Vigo", berth: 7, tide: "low", crew: ["mate"], pilot: true });
});

test("no text is lost or doubled across kill -9", async (t) => {
  let calls = 0;
  const { server, serve, page, begin } = await chat(t, AGENT, (wire) => {
    if (wire.prompt !== "First") return wire.obey();
    wire.text("The tide turns at six. Then");
    if (++calls > 1) wire.say(" it ebbs.");
  });
  await begin("First");
  await see(page, "The tide turns at six.");
  await server.crash();
  await page.getByText("Reconnecting").waitFor();
  await type(page, "Sent while it was down");
  await page.getByRole("textbox", { name: "Message" }).fill("Half a thought");
  await serve();
  await see(page, "You said: Sent while it was down");
  const said = [
    "First",
    "The tide turns at six. Then it ebbs.",
    "Sent while it was down",
    "You said: Sent while it was down",
  ];
  assert.deepEqual(await page.locator(".said, .prose").allTextContents(), said);
  await page.getByText("Reconnecting").waitFor({ state: "hidden" });
  await page.reload();
  assert.equal(await page.getByRole("textbox", { name: "Message" }).inputValue(), "Half a thought");
});

test("messages queue, steer and are removed, and Stop pauses the queue", async (t) => {
  const held = latch();
  const { page, begin } = await chat(t, AGENT, async (wire) => {
    if (wire.prompt === "Hold") return held.then(() => wire.call("list_files", {}));
    return wire.prompt === "Hang" ? wire.text("Waiting. And") : wire.obey();
  });
  await begin("Hold");
  await page.getByRole("button", { name: "Queue" }).waitFor();
  for (const text of ["Unwanted", "Hang", "Last"]) await type(page, text);
  await page
    .locator(".queue li", { hasText: "Unwanted" })
    .getByRole("button", { name: "Remove from the queue" })
    .click();
  await page.getByRole("textbox", { name: "Message" }).fill("Go north");
  await press(page, "Steer");
  await page.locator(".queue li", { hasText: "steering" }).waitFor();
  held.open();
  await see(page, "Waiting.");
  await page.locator(".queue li", { hasText: "Hang" }).waitFor({ state: "hidden" });
  await press(page, "Stop");
  await press(page, "Resume");
  await see(page, "You said: Last");
  assert.deepEqual(await page.locator(".said p").allTextContents(), ["Hold", "Go north", "Hang", "Last"]);
});

test("a gate's removals and evidence are shown, and a turn's timeline is drawn", async (t) => {
  const { page, begin } = await chat(t, `${AGENT.replace('"ask"', '"allow"')}gate_repairs = 0`, (wire) =>
    wire.step === 0
      ? wire.call("write_file", { path: "a.md", content: "a" })
      : wire.say("I wrote `a.md`. All 12 tests pass."),
  );
  await begin("Write it");
  await see(page, "gate removed 1 claim");
  await press(page, "write_file a.md");
  await page.locator(".tool[open]").waitFor();
  assert.doesNotMatch(await page.locator("main").textContent(), /12 tests/);
  await page.getByRole("link", { name: "Timeline", exact: true }).click();
  await page.getByRole("img", { name: "Call 2, to mock: cached 0, input 100, output 20" }).waitFor();
  await page.getByRole("img", { name: "Call 1, to mock: cost $0.0006" }).waitFor();
  assert.deepEqual((await page.locator(".waterfall .line").allTextContents()).toSorted(), [
    "mock",
    "mock",
    "write_file a.md",
  ]);
});

test("a sub-agent is in the tree, and its approval is answered from its parent", async (t) => {
  const { page, begin, read } = await chat(
    t,
    `${AGENT}subagents = ["helper"]\n[agents.helper]\nmodel = "mock"\nexec.confine = false`,
  );
  await begin(
    call("delegate", { agent: "helper", title: "Sound the depth", task: call("exec", { command: "echo 4 > depth" }) }),
  );
  await see(page, "Sub-agent helper · Sound the depth");
  await press(page, "Allow");
  await see(page, "News of a sub-agent");
  assert.equal(read("depth"), "4\n");
  await page
    .getByRole("navigation", { name: "Sub-agents" })
    .getByRole("link", { name: /Sound the depth/ })
    .last()
    .click();
  await page.getByRole("heading", { name: "Sound the depth" }).waitFor();
});

test("schedules run on request, and plugins and operations are listed", async (t) => {
  const { page } = await chat(
    t,
    `${AGENT}\n[schedules.nightly]\nagent = "default"\ncron = "0 3 1 1 *"\nprompt = "Report"`,
  );
  await go(page, "Schedules");
  await press(page, "Run now");
  await see(page, "You said: Report");
  await go(page, "Operations");
  await see(page, "Fire a schedule");
  await press(page, "Set aside");
  await see(page, "Nothing is set aside");
  await go(page, "Plugins");
  await page
    .locator(".card", { hasText: "openai" })
    .getByText(/http:\/\/127\.0\.0\.1/)
    .waitFor();
});

test("a long session opens at its end, and shows earlier messages on request", async (t) => {
  const { server, page } = await chat(t, AGENT);
  const id = await server.begin("default", "Message 0.");
  for (let number = 1; number < 80; number++)
    await server.api(`/sessions/${id}/messages`, { content: `Message ${number}.` });
  await server.until(id, "idle");
  await page.goto(`${server.url}/#/sessions/${id}`);
  await see(page, "You said: Message 79.");
  await press(page, "Show earlier messages");
  await eventually("all of it", async () => (await page.locator(".said").count()) === 80);
  assert.equal(await page.locator(".prose").count(), 80);
});

test("markup stays text, and nothing is fetched from elsewhere", async (t) => {
  const fetched = [];
  const elsewhere = await listen(t, (request, response) => (fetched.push(request.url), response.end()));
  const markup = `<img src=${elsewhere}/tag onerror=window.ran=1><script>window.ran=1</script>`;
  const [name, gate] = [
    JSON.stringify(markup),
    path.join(REPOSITORY, "target/guests/wasm32-wasip2/guest/evidence.wasm"),
  ];
  const config = `${AGENT}gates = [${name}]\ngate_repairs = 0\n[plugins.${name}]\npath = ${JSON.stringify(gate)}
    [schedules.${name}]\nagent = "default"\ncron = "0 3 1 1 *"\nprompt = "Report"`;
  const answer = `<div>${markup}\n\nInline ${markup} ![pixel](${elsewhere}/pixel.png) [run](javascript:window.ran=1) [api](/v1/sessions)\n\nAll 12 tests pass.`;
  const { server, page, workspace } = await chat(t, config, (wire) =>
    [
      () => wire.call("read_file", { path: "page.html" }),
      () => wire.call("ask_user", { question: markup, options: [markup] }),
      () => wire.say(answer),
    ][wire.step](),
  );
  fs.writeFileSync(path.join(workspace, "page.html"), markup);
  const id = await server.begin("default", markup, markup);
  const check = async (selector) => {
    await page.locator(selector, { hasText: markup }).first().waitFor();
    assert.equal(await page.locator("body script, body img:not([src='console/icon.svg'])").count(), 0);
  };
  await check(".ask h3");
  await press(page, markup);
  await page.goto(`${server.url}/#/sessions/${id}`);
  await page.locator(".tool summary").first().click();
  for (const selector of ["h1", ".said", ".tool .code", ".prose pre", ".prose p", ".gate", ".recent"])
    await check(selector);
  assert.deepEqual(await page.locator(".prose a").evaluateAll((links) => links.map((link) => link.href)), [
    `${elsewhere}/pixel.png`,
  ]);
  for (const place of ["Sessions", "Plugins", "Schedules"]) await go(page, place).then(() => check("main li"));
  assert.deepEqual([await page.evaluate(() => window.ran), fetched], [undefined, []]);

  const policy = (await fetch(server.url)).headers.get("content-security-policy");
  assert.match(policy, /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe|\*|https?:/);
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>bold</b>")),
    /TrustedHTML/,
  );
  page.faults.length = 0;
});

for (const [colorScheme, viewport] of [
  ["light", { width: 1280, height: 800 }],
  ["dark", { width: 360, height: 700 }],
]) {
  test(`every page fits ${viewport.width} pixels and passes axe in the ${colorScheme}`, async (t) => {
    const { server, page, begin } = await chat(t, AGENT, undefined, { colorScheme, viewport });
    const id = await begin("A first message, long enough to have to be cut short in every list that shows it");
    await see(page, "You said");
    await type(page, call("write_file", { path: "a.txt", content: `${"wide".repeat(100)}\n` }));
    await server.until(id, "waiting");
    await page.evaluate(axe.source);
    const pages = {
      inbox: ".ask",
      sessions: ".row",
      [`sessions/${id}`]: ".ask",
      [`sessions/${id}/timeline`]: ".plot",
      new: ".choice",
      plugins: ".card",
      operations: ".empty",
      schedules: ".empty",
    };
    for (const [place, sign] of Object.entries(pages)) {
      await page.goto(`${server.url}/#/${place}`);
      await page.locator(sign).first().waitFor();
      const { violations } = await page.evaluate(() =>
        window.axe.run({ runOnly: ["wcag2a", "wcag2aa"], preload: false }),
      );
      assert.deepEqual(
        violations.flatMap(({ nodes }) => nodes.map((it) => `${place}: ${it.html} ${it.failureSummary}`)),
        [],
      );
      const wide = await page
        .locator("html, .page, .scroller")
        .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
      assert.equal(wide, 0, place);
    }
  });
}
