// The real binary in a directory of its own, a mock model on loopback, and a browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = process.env.TIDEWELL_BIN ?? path.join(REPOSITORY, "target/debug/tidewell");
/** No test is timed. This only keeps a broken one from hanging. */
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

const CONFIG = `
[models.mock]
provider = "openai"
model = "mock-1"
base_url = "MODEL_URL"
max_retries = 0
price = { input = 3.0, output = 15.0 }
`;

export async function eventually(what, attempt) {
  for (const started = Date.now(); Date.now() - started < PATIENCE_MS; await sleep(15)) {
    const found = await attempt();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${what}`);
}

export function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** For scripts, which have no test to clean up after them. */
export async function outsideTest(work) {
  const chores = [];
  await work({ after: (chore) => chores.unshift(chore) }).finally(async () => {
    for (const chore of chores) await chore();
  });
}

/** An HTTP server on loopback that ends with the test. */
export async function listen(t, handle) {
  const server = http.createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** One request to the model, and the ways to answer it. */
class Wire {
  constructor(request, response) {
    const at = request.messages.findLastIndex((message) => message.role === "user");
    const step = request.messages.slice(at).filter((message) => message.role === "assistant").length;
    Object.assign(this, { request, response, step, prompt: request.messages[at].content });
    this.result = request.messages.at(-1).content;
    this.usage = { prompt_tokens: 100, completion_tokens: 20 };
    response.setHeader("content-type", "text/event-stream");
  }

  send(delta) {
    this.response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta }] })}\n\n`);
  }

  text(content) {
    this.send({ content });
  }

  say(content) {
    this.text(content);
    const last = { choices: [{ index: 0, delta: {}, finish_reason: "stop" }], usage: this.usage };
    this.response.end(`data: ${JSON.stringify(last)}\n\ndata: [DONE]\n\n`);
  }

  call(name, given) {
    this.send({ tool_calls: [{ index: 0, id: "call", function: { name, arguments: JSON.stringify(given) } }] });
    this.say("");
  }

  /** Makes the call that a prompt of `[name, arguments]` asks for, and repeats its result. Any other is echoed. */
  obey() {
    if (!String(this.prompt).startsWith('["')) return this.say(`You said: ${this.prompt}`);
    return this.step === 0 ? this.call(...JSON.parse(this.prompt)) : this.say(`The result is ${this.result}`);
  }
}

export async function world(t, config, reply = (wire) => wire.obey()) {
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "tidé ")));
  const [workspace, cache] = [path.join(dir, "work space"), path.join(REPOSITORY, "target/tmp/plugin-cache")];
  for (const made of [workspace, cache, path.join(dir, "data")]) fs.mkdirSync(made, { recursive: true });
  fs.symlinkSync(cache, path.join(dir, "data/cache"));
  const [requests, children] = [[], []];
  const model = await listen(t, async (request, response) => {
    requests.push(await json(request));
    reply(new Wire(requests.at(-1), response));
  });
  fs.writeFileSync(path.join(dir, "config.toml"), (CONFIG + config).replaceAll("MODEL_URL", `${model}/v1`));
  const env = {
    PATH: process.env.PATH,
    HOME: dir,
    TIDEWELL_CONFIG: path.join(dir, "config.toml"),
    TIDEWELL_DATA: path.join(dir, "data"),
  };
  t.after(async () => {
    await Promise.all(children.map((child) => child.crash()));
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });

  const start = (...words) => {
    const child = Object.assign(spawn(BINARY, words, { cwd: dir, env }), { log: "" });
    child.ended = once(child, "exit");
    child.crash = () => (child.kill("SIGKILL"), child.ended);
    child.stderr.on("data", (text) => (child.log += text));
    children.push(child);
    return child;
  };
  let [address, token] = ["127.0.0.1:0", undefined];
  /** Each start after the first is on the same port. */
  const serve = async () => {
    const server = start("serve", "--listen", address);
    address = await eventually(
      "the server",
      () => (assert.equal(server.exitCode, null, server.log), server.log.match(/listening on http:\/\/(.+)\n/)?.[1]),
    );
    token ??= env.TIDEWELL_TOKEN ?? server.log.match(/#token=(\S+)/)[1];
    const url = `http://${address}`;
    const api = async (route, body) => {
      const sent = body && { method: "POST", body: JSON.stringify(body) };
      const response = await fetch(`${url}/v1${route}`, { ...sent, headers: { authorization: `Bearer ${token}` } });
      assert.ok(response.ok, response.ok || (await response.text()));
      return response.json();
    };
    const begin = async (agent, content, title) => {
      const { id } = await api("/sessions", { agent, title });
      await api(`/sessions/${id}/messages`, { content });
      return id;
    };
    const until = (id, status) =>
      eventually(status, () => api(`/sessions/${id}`).then((it) => it.status === status && it));
    return Object.assign(server, { url, token, api, begin, until, link: server.log.match(/console is at (\S+)/)[1] });
  };
  const read = (name) =>
    fs.existsSync(path.join(workspace, name)) ? fs.readFileSync(path.join(workspace, name), "utf8") : "";
  return { dir, workspace, env, requests, start, serve, read };
}

/** A page in headless Chromium. `faults` collects its exceptions, and what its content security policy refused. */
export async function browse(t, url, options = {}) {
  const executablePath =
    process.env.CHROMIUM ??
    process.env.PATH.split(":")
      .map((dir) => path.join(dir, "chromium"))
      .find(fs.existsSync);
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-sync"],
  });
  t.after(() => browser.close());
  const page = Object.assign(await browser.newPage(options), { faults: [] });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && page.faults.push(line.text()));
  await page.goto(url);
  return page;
}
