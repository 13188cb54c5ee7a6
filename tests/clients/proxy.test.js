// The nginx example, with real nginx and TLS in front of a server.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { test } from "node:test";
import { REPOSITORY, browse, eventually, latch, world } from "./support.js";

async function freePort() {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

test("server-sent events and the WebSocket stream through nginx", async (t) => {
  const [port, rest] = [await freePort(), latch()];
  const url = `https://localhost:${port}`;
  const its = await world(
    t,
    `[agents.default]\nmodel = "mock"\ngates = []\n[server]\npublic_url = "${url}"`,
    async (wire) => {
      wire.text("High at noon. ");
      await rest;
      wire.say("Low at six.");
    },
  );
  const server = await its.serve();
  const site = fs
    .readFileSync(path.join(REPOSITORY, "examples/deploy/nginx.conf"), "utf8")
    .replace("127.0.0.1:7420", new URL(server.url).host)
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replaceAll(/\/etc\/ssl\/\w+\//g, "");
  const places = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path temp;`).join("");
  fs.writeFileSync(
    path.join(its.dir, "nginx.conf"),
    `daemon off; master_process off; pid pid; events {} http { access_log off; ${places}\n${site} }`,
  );
  const certify =
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout agents.example.com.key -out agents.example.com.pem";
  execFileSync("openssl", certify.split(" "), { cwd: its.dir, stdio: "ignore" });
  const nginx = spawn("nginx", ["-p", its.dir, "-c", "nginx.conf", "-e", "stderr"], {
    stdio: "inherit",
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
  t.after(() => nginx.kill());
  await eventually("nginx", () => fs.existsSync(path.join(its.dir, "pid")));

  assert.ok(server.link.startsWith(`${url}/#token=`));
  const page = await browse(t, server.link, { ignoreHTTPSErrors: true });
  const { id } = await server.api("/sessions", { agent: "default" });
  await page.goto(`${url}/#/sessions/${id}`);
  const firstDelta = async ([route, token]) => {
    const headers = { authorization: `Bearer ${token}`, accept: "text/event-stream" };
    const { body } = await fetch(route, { method: "POST", headers, body: '{"content": "When?"}' });
    for await (const text of body.pipeThrough(new TextDecoderStream())) if (text.includes("text.delta")) return text;
  };
  // The model has not finished, so both must have come through unbuffered.
  assert.match(await page.evaluate(firstDelta, [`/v1/sessions/${id}/messages`, server.token]), /High at noon/);
  await page.locator(".prose", { hasText: "High at noon." }).waitFor();
  rest.open();
  await page.locator(".prose", { hasText: "Low at six." }).waitFor();
  assert.deepEqual(page.faults, []);
});
