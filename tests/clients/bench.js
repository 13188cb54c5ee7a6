// Times the console and the editors' agent. Build the binary with `--release`, and name it in TIDEWELL_BIN.

import { once } from "node:events";
import { browse, outsideTest, world } from "./support.js";

const SESSIONS = 100_000;
const EVENTS = 5000;
const ANSWER =
  "Here is **what I found** in `tides.py`:\n\n- The first height is rounded.\n- The second is not.\n\n".repeat(5);

async function report(what, runs, run) {
  const times = [];
  for (let count = 0; count < runs; count++) times.push(await run());
  console.log(
    `${what.padEnd(64)}${times
      .toSorted((a, b) => a - b)
      [runs >> 1].toFixed(1)
      .padStart(8)} ms`,
  );
}

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

await outsideTest(async (t) => {
  const its = await world(t, `[agents.default]\nmodel = "mock"`, (wire) =>
    wire.step === 0 ? wire.call("list_files", {}) : wire.say(ANSWER),
  );
  const server = await its.serve();
  await Promise.all(
    Array.from({ length: 32 }, async () => {
      for (let made = 0; made < SESSIONS / 32; made++)
        await server.api("/sessions", { agent: "default", title: "Tides" });
    }),
  );
  const id = await server.begin("default", "Look");
  while ((await server.until(id, "idle")).last_seq < EVENTS) {
    for (let sent = 0; sent < 25; sent++) await server.api(`/sessions/${id}/messages`, { content: "Look again" });
  }

  const page = await browse(t, server.link);
  await page.locator(".empty").waitFor();
  const open = (place, sign) => async () => {
    await page.goto("about:blank");
    return timed(() =>
      page.goto(`${server.url}/#/${place}`).then(() => page.waitForFunction((it) => document.querySelector(it), sign)),
    );
  };
  await report(
    `the console loads, and shows a session of ${EVENTS} events`,
    9,
    open(`sessions/${id}`, ".prose strong"),
  );
  await report("the same for its timeline", 9, open(`sessions/${id}/timeline`, ".plot"));
  await report(`the console loads, and lists ${SESSIONS} sessions`, 9, open("sessions", "a.row"));

  const request = async (agent, method, params) => {
    agent.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
    for (let tail = ""; !tail.includes(`"id":"${method}"`);)
      tail = tail.slice(-100) + (await once(agent.stdout, "data"));
  };
  const greet = async () => {
    const agent = its.start("acp");
    await request(agent, "initialize", { protocolVersion: 1 });
    return agent;
  };
  const afterGreeting = (method, params) => async () => {
    const agent = await greet();
    await request(agent, "session/new", { cwd: its.workspace, mcpServers: [] });
    return timed(() => request(agent, method, params)).finally(agent.crash);
  };
  await report("acp: from its start to the reply to initialize", 15, async () => {
    let agent;
    return timed(async () => (agent = await greet())).finally(() => agent.crash());
  });
  await report(`acp: session/list among ${SESSIONS}`, 5, afterGreeting("session/list", { cwd: its.workspace }));
  await report(
    `acp: session/load of ${EVENTS} events`,
    5,
    afterGreeting("session/load", { sessionId: id, cwd: its.workspace, mcpServers: [] }),
  );
});
