// `tidewell acp`, driven by the protocol's own TypeScript SDK.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import * as acp from "@agentclientprotocol/sdk";
import { REPOSITORY, eventually, latch, listen, world } from "./support.js";

const AGENT = `
[agents.default]
model = "mock"
exec.confine = false
`;
const call = (...words) => JSON.stringify(words);
const choose = (asked, kind) =>
  asked.reply({
    outcome: { outcome: "selected", optionId: asked.params.options.find((it) => it.kind === kind).optionId },
  });

async function editor(t, { start, workspace: cwd }, { forms = true, words = [] } = {}) {
  const child = start("acp", "--log", "debug", ...words);
  const [updates, requests, output] = [[], [], []];
  const hold = ({ params, signal }) => new Promise((reply) => requests.push({ params, signal, reply }));
  child.stdout.on("data", (bytes) => output.push(bytes));
  t.after(() => {
    for (const line of Buffer.concat(output).toString().split("\n").slice(0, -1))
      assert.equal(JSON.parse(line).jsonrpc, "2.0");
  });
  const { agent } = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", hold)
    .onRequest("elicitation/create", hold)
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  const clientCapabilities = forms ? { elicitation: { form: {} } } : {};
  const hello = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
  const all = (kind) => updates.filter((update) => update.sessionUpdate === kind);
  const said = (kind = "agent_message_chunk") =>
    all(kind)
      .map((update) => update.content.text)
      .join("");
  return {
    child,
    agent,
    hello,
    all,
    said,
    create: async (mcpServers = []) => (await agent.request("session/new", { cwd, mcpServers })).sessionId,
    load: (sessionId, mcpServers = []) => agent.request("session/load", { sessionId, cwd, mcpServers }),
    prompt: async (sessionId, text) =>
      (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason,
    asked: () => eventually("a request", () => requests.shift()),
    hears: (text) => eventually(text, () => said().includes(text)),
    statuses: () => updates.filter((update) => update.toolCallId).map((update) => update.status ?? "pending"),
  };
}

test("a prompt streams, and its session is listed, loaded and deleted", async (t) => {
  const rest = latch();
  const its = await world(t, AGENT, async (wire) => (wire.text("High at noon. Low"), await rest, wire.say(" at six.")));
  const first = await editor(t, its);
  assert.deepEqual([first.hello.protocolVersion, first.hello.agentCapabilities.loadSession], [1, true]);
  const sessionId = await first.create();
  const ending = first.prompt(sessionId, "When is the tide?");
  await first.hears("High at noon.");
  rest.open();
  assert.deepEqual(
    [await ending, first.said(), first.said("user_message_chunk")],
    ["end_turn", "High at noon. Low at six.", ""],
  );
  first.child.stdin.end();
  assert.deepEqual(await first.child.ended, [0, null]);

  const second = await editor(t, its);
  const list = async (cwd) =>
    (await second.agent.request("session/list", { cwd })).sessions.map((it) => [it.sessionId, it.title, it.cwd]);
  assert.deepEqual(
    [await list(its.workspace), await list(its.dir)],
    [[[sessionId, "When is the tide?", its.workspace]], []],
  );
  await second.load(sessionId);
  assert.deepEqual(
    [second.said("user_message_chunk"), second.said()],
    ["When is the tide?", "High at noon. Low at six."],
  );
  await second.agent.request("session/delete", { sessionId });
  assert.deepEqual(await list(), []);
});

test("a list goes on from its cursor", async (t) => {
  const zed = await editor(t, await world(t, AGENT));
  const made = await Promise.all(Array.from({ length: 101 }, () => zed.create()));
  const first = await zed.agent.request("session/list", {});
  const second = await zed.agent.request("session/list", { cursor: first.nextCursor });
  assert.deepEqual(
    [...first.sessions, ...second.sessions].map((it) => it.sessionId),
    made.toReversed(),
  );
  assert.ok(!second.nextCursor);
});

test("files and images in a prompt reach the model", async (t) => {
  const its = await world(t, AGENT, (wire) => wire.say("Seen."));
  const zed = await editor(t, its);
  const prompt = [
    { type: "text", text: "Compare" },
    { type: "resource_link", name: "a.rs", uri: "file:///a.rs" },
    { type: "resource", resource: { uri: "file:///b.md", text: "```\nb\n```" } },
    { type: "image", mimeType: "image/png", data: "AAAA" },
  ];
  await zed.agent.request("session/prompt", { sessionId: await zed.create(), prompt });
  const [text, image] = its.requests[0].messages.at(-1).content;
  assert.equal(text.text, "Compare [a.rs](file:///a.rs)\n\nfile:///b.md\n````\n```\nb\n```\n````\n\n");
  assert.equal(image.image_url.url, "data:image/png;base64,AAAA");
});

test("tool calls are reported, and permission is asked, denied and remembered", async (t) => {
  const its = await world(t, AGENT);
  const zed = await editor(t, its);
  const [id, append] = [await zed.create(), call("exec", { command: "echo ran >> log" })];
  await zed.prompt(id, call("write_file", { path: "a.txt", content: "tide" }));
  assert.deepEqual(zed.all("tool_call")[0].content, [
    { type: "diff", path: path.join(its.workspace, "a.txt"), newText: "tide" },
  ]);
  for (const kind of ["reject_once", "allow_once", "allow_always"]) {
    const [ending, asked] = [zed.prompt(id, append), await zed.asked()];
    assert.deepEqual([asked.params.toolCall.kind, asked.params.toolCall.title], ["execute", "echo ran >> log"]);
    choose(asked, kind);
    assert.equal(await ending, "end_turn");
  }
  await zed.prompt(id, append);
  assert.equal(its.read("log"), "ran\nran\nran\n");
  const ran = ["in_progress", "completed"];
  assert.deepEqual(zed.statuses(), [...ran, "pending", "failed", "pending", ...ran, "pending", ...ran, ...ran]);
});

test("a cancel ends a stream or a permission request, and the session goes on", async (t) => {
  const its = await world(t, AGENT, (wire) => (wire.prompt === "Hang" ? wire.text("Thinking. And") : wire.obey()));
  const zed = await editor(t, its);
  const sessionId = await zed.create();
  let ending = zed.prompt(sessionId, "Hang");
  await zed.hears("Thinking.");
  await zed.agent.notify("session/cancel", { sessionId });
  assert.equal(await ending, "cancelled");

  ending = zed.prompt(sessionId, call("exec", { command: "echo ran > log" }));
  const asked = await zed.asked();
  await zed.agent.notify("session/cancel", { sessionId });
  asked.reply({ outcome: { outcome: "cancelled" } });
  assert.equal(await ending, "cancelled");
  assert.deepEqual([await zed.prompt(sessionId, "Again"), its.read("log")], ["end_turn", ""]);
});

for (const [death, kill] of [
  ["closes its pipe", (child) => (child.stdin.end(), child.ended)],
  ["is killed with the agent", (child) => child.crash()],
]) {
  test(`an approval is asked again on load, after the editor ${death}`, async (t) => {
    const its = await world(t, AGENT);
    const first = await editor(t, its);
    const id = await first.create();
    first.prompt(id, call("exec", { command: "echo ran >> log" })).catch(() => {});
    const before = await first.asked();
    await kill(first.child);

    const second = await editor(t, its);
    await second.load(id);
    const again = await second.asked();
    assert.deepEqual(again.params, before.params);
    choose(again, "allow_once");
    await second.hears("The result is");
    assert.equal(its.read("log"), "ran\n");
  });
}

test("an approval that is answered elsewhere is withdrawn", async (t) => {
  const its = await world(t, AGENT);
  const [zed, server] = [await editor(t, its), await its.serve()];
  const id = await zed.create();
  const [ending, asked] = [zed.prompt(id, call("exec", { command: "echo ran >> log" })), await zed.asked()];
  const [open] = (await server.api("/elicitations")).data;
  await server.api(`/sessions/${id}/elicitations/${open.id}`, { action: "accept" });
  assert.deepEqual([await ending, its.read("log")], ["end_turn", "ran\n"]);
  await eventually("the request to be withdrawn", () => asked.signal.aborted);
});

test("a question is a form, or else is answered by the next prompt", async (t) => {
  const its = await world(t, AGENT);
  const question = call("ask_user", { question: "Which port?", options: ["Cádiz", "Vigo"] });
  const zed = await editor(t, its);
  const id = await zed.create();
  for (const [content, answer] of [
    [{ option: "Vigo" }, "Vigo"],
    [{ answer: "2" }, "2"],
  ]) {
    const [ending, asked] = [zed.prompt(id, question), await zed.asked()];
    assert.deepEqual(
      [asked.params.message, asked.params.requestedSchema.properties.option.enum],
      ["Which port?", ["Cádiz", "Vigo"]],
    );
    asked.reply({ action: "accept", content });
    await ending;
    assert.ok(zed.said().endsWith(`"answer":"${answer}"}`), zed.said());
  }

  const plain = await editor(t, its, { forms: false });
  const other = await plain.create();
  assert.equal(await plain.prompt(other, question), "end_turn");
  assert.match(plain.said(), /Which port\?\s+1\. Cádiz\n2\. Vigo/);
  await plain.prompt(other, "2");
  assert.match(plain.said(), /"answer":"Vigo"/);
});

test("the editor's MCP servers give tools and ask forms, and their keys are neither shown nor stored", async (t) => {
  const its = await world(t, AGENT);
  const zed = await editor(t, its);
  const key = "harbour-key-4f9a8b7c6d5e";
  const harbour = {
    name: "The harbour",
    command: process.execPath,
    args: [path.join(REPOSITORY, "tests/clients/mcp-server.js")],
    env: [{ name: "HARBOUR_KEY", value: key }],
  };
  const url = await listen(t, async (request, response) => {
    const { id, method } = request.method === "POST" ? await json(request) : {};
    const hello = {
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "web", version: "1" },
    };
    const result =
      method === "initialize"
        ? hello
        : { tools: [{ name: request.headers["x-tool"], inputSchema: { type: "object" } }] };
    response
      .writeHead(id === undefined ? 202 : 200, { "content-type": "application/json" })
      .end(id === undefined ? "" : JSON.stringify({ jsonrpc: "2.0", id, result }));
  });
  const id = await zed.create([
    harbour,
    { type: "http", name: "web", url, headers: [{ name: "x-tool", value: "moor" }] },
  ]);
  const ending = zed.prompt(id, call("The-harbour__book", {}));
  choose(await zed.asked(), "allow_once");
  (await zed.asked()).reply({ action: "accept", content: { port: "Vigo", berth: 0 } });
  const again = await zed.asked();
  assert.match(again.params.message, /Where to\?.*minimum/s);
  again.reply({ action: "accept", content: { port: "Vigo", berth: 7 } });
  await ending;
  const result = JSON.parse(its.requests.at(-1).messages.at(-1).content);
  assert.deepEqual(result, {
    action: "accept",
    content: { port: "Vigo", berth: 7 },
    key: "********",
    cwd: its.workspace,
  });

  await zed.prompt(await zed.create(), "Another session");
  const lent = (request) => request.tools.map((tool) => tool.function.name).filter((name) => name.includes("__"));
  assert.deepEqual([lent(its.requests[0]), lent(its.requests.at(-1))], [["The-harbour__book", "web__moor"], []]);
  for (const file of ["tidewell.db", "tidewell.db-wal"])
    assert.ok(!fs.readFileSync(path.join(its.dir, "data", file)).includes(key));
});

test("a prompt waits for its sub-agents, whose approvals are asked too", async (t) => {
  const its = await world(t, `${AGENT}subagents = ["helper"]\n[agents.helper]\nmodel = "mock"\nexec.confine = false`);
  const zed = await editor(t, its);
  const task = call("exec", { command: "echo 4 > depth" });
  const [ending, asked] = [
    zed.prompt(await zed.create(), call("delegate", { agent: "helper", title: "Sound", task })),
    await zed.asked(),
  ];
  assert.equal(asked.params.toolCall.title, "[helper/Sound] echo 4 > depth");
  choose(asked, "allow_once");
  assert.deepEqual([await ending, its.read("depth")], ["end_turn", "4\n"]);
  assert.match(zed.said(), /helper\/Sound finished/);
});

test("a claim that the gate removes never reaches the editor", async (t) => {
  const zed = await editor(t, await world(t, AGENT), { words: ["--agent", "demo"] });
  await zed.prompt(await zed.create(), "Write");
  assert.match(zed.said(), /I wrote `notes.md`/);
  assert.doesNotMatch(zed.said(), /12 tests/);
});

test("errors name their cause, and leave the connection open", async (t) => {
  const its = await world(t, AGENT, (wire) =>
    wire.prompt === "Fail" ? wire.response.writeHead(400).end('{"error":{"message":"No such model"}}') : wire.obey(),
  );
  const zed = await editor(t, its);
  await assert.rejects(zed.load("ses_none"), { code: -32002, message: /does not exist/ });
  await assert.rejects(zed.prompt("ses_none", "Hello"), { code: -32002, message: /Load it first/ });
  await assert.rejects(zed.agent.request("session/new", { cwd: "relative", mcpServers: [] }), {
    code: -32602,
    message: /absolute path/,
  });
  await assert.rejects(
    zed.create([{ type: "http", name: "bad", url: "ftp://x", headers: [] }]),
    /"bad" cannot be used/,
  );
  await assert.rejects(zed.agent.request("_other/method", {}), { code: -32601 });
  const id = await zed.create();
  await assert.rejects(zed.prompt(id, " "), /blank/);
  await assert.rejects(zed.prompt(id, "Fail"), /No such model/);
  assert.equal(await zed.prompt(id, "Hello"), "end_turn");
  const lost = await editor(t, its, { words: ["--agent", "defualt"] });
  await assert.rejects(lost.create(), /no agent "defualt".*default/);
});
