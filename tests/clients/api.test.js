// The OpenAPI document and the webhooks, as other people's libraries see them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { eventually, listen, world } from "./support.js";

test("schemathesis finds no 500, and no reply outside the document", async (t) => {
  const its = await world(
    t,
    `[agents.default]\nmodel = "mock"\n[schedules.nightly]\nagent = "default"\ncron = "0 3 1 1 *"\nprompt = "Report"`,
  );
  const server = await its.serve();
  // Made-up ids would meet only 404s, so it is given a session with a turn that has ended, an approval and a queue.
  const id = await server.begin("default", "Hello");
  await server.api(`/sessions/${id}/messages`, { content: '["exec", {"command": "true"}]' });
  const { elicitations, turn } = await server.until(id, "waiting");
  const queued = await server.api(`/sessions/${id}/messages`, { content: "Later" });
  const known = { id, turn, name: "nightly", elicitation: elicitations[0].id, message: queued.id };
  const parameters = Object.entries(known).map(([name, value]) => `"path.${name}" = "${value}"`);

  const checks =
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
  const common = [
    "run",
    `${server.url}/openapi.json`,
    "-H",
    `Authorization: Bearer ${server.token}`,
    "--checks",
    checks,
    "--seed",
    "1",
    "--max-examples",
    "25",
  ];
  for (const [config, words] of [
    [
      `[parameters]\n${parameters.join("\n")}`,
      ["--exclude-operation-id", "delete_session", "--phases", "coverage,fuzzing"],
    ],
    ["", []],
  ]) {
    fs.writeFileSync(path.join(its.dir, "schemathesis.toml"), config);
    const run = spawn("schemathesis", [...common, ...words], { cwd: its.dir, stdio: ["ignore", "pipe", "inherit"] });
    const [report, [code]] = await Promise.all([text(run.stdout), once(run, "exit")]);
    assert.equal(code, 0, report);
    t.diagnostic(report.match(/\d+ generated.*/)[0]);
  }
});

test("the Standard Webhooks library accepts a delivery, and no other body", async (t) => {
  const deliveries = [];
  const url = await listen(
    t,
    async (request, response) => (deliveries.push([await text(request), request.headers]), response.end()),
  );
  const its = await world(
    t,
    `[agents.default]\nmodel = "mock"\n[webhooks.team]\nurl = "${url}"\nsecret_env = "SECRET"`,
  );
  its.env.SECRET = `whsec_${btoa("twenty-four bytes of key")}`;
  await (await its.serve()).begin("default", "Héllo");
  const [[body, headers], webhook] = [await eventually("a delivery", () => deliveries[0]), new Webhook(its.env.SECRET)];
  assert.equal(webhook.verify(body, headers).answer, "You said: Héllo");
  assert.throws(() => webhook.verify(body.replace("said", "meant"), headers), /No matching signature/);
});
