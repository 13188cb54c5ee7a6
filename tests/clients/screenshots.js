// Takes the README's picture of the console, or with a directory's name, one of every page. The model is a script.

import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { REPOSITORY, browse, outsideTest, world } from "./support.js";

const CONFIG = `
[agents.coder]
model = "mock"
workspace = "work space"
subagents = ["reviewer"]
approval = { edit_file = "ask", exec = "allow", write_file = "allow" }
gate_repairs = 0

[agents.reviewer]
model = "mock"

[schedules.nightly]
agent = "reviewer"
cron = "0 3 * * *"
prompt = "Look over yesterday's changes"
`;
const SCRIPTS = {
  "Fix the rounding of tide heights": [
    ["read_file", { path: "tides.py" }],
    ["write_file", { path: "test_tides.py", content: "from tides import height\n\nassert height(2.46) == 2.5\n" }],
    "`height` **truncates** where it should round. I wrote `test_tides.py` to show it. All 14 tests pass.",
  ],
  "Go ahead, and get a review": [
    ["delegate", { agent: "reviewer", title: "Review the fix", task: "Review" }],
    ["edit_file", { path: "tides.py", old: "int(metres * 10) / 10", new: "round(metres, 1)" }],
  ],
  "Plan the release notes": [["ask_user", { question: "Which version is this release?", options: ["1.4.1", "1.5.0"] }]],
  "Compare the three harbours": [
    "| Harbour | Range (m) |\n|---|--:|\n| Vigo | 3.4 |\n| Brest | 6.1 |\n\n1. Brest has the widest range.\n2. See `tides.py`.\n\n```python\nheight(6.12)\n```",
  ],
};

await outsideTest(async (t) => {
  const its = await world(t, CONFIG, async (wire) => {
    if (wire.prompt === "Review") return;
    const step = SCRIPTS[wire.prompt]?.[wire.step] ?? "Nothing needs attention.";
    const seen = wire.request.messages.length * 900;
    wire.usage = {
      prompt_tokens: 1400 + seen,
      completion_tokens: 420,
      prompt_tokens_details: { cached_tokens: seen - 900 },
    };
    await sleep(250 + 200 * wire.step);
    return typeof step === "string" ? wire.say(step) : wire.call(...step);
  });
  fs.writeFileSync(
    path.join(its.workspace, "tides.py"),
    'def height(metres):\n    """To one decimal place."""\n    return int(metres * 10) / 10\n',
  );
  const server = await its.serve();
  await server.api("/schedules/nightly/run", {});
  const table = await server.begin("coder", "Compare the three harbours");
  await server.begin("coder", "Plan the release notes");
  const id = await server.begin("coder", "Fix the rounding of tide heights");
  await server.until(id, "idle");
  await server.api(`/sessions/${id}/messages`, { content: "Go ahead, and get a review" });
  await server.until(id, "waiting");

  const dir = process.argv[2];
  const page = await browse(t, server.link, { viewport: { width: 1280, height: 1030 } });
  const shoot = async (place, file) => {
    await page.goto(`${server.url}/#/${place}`);
    await sleep(500);
    await page.screenshot({ path: file, animations: "disabled" });
  };
  if (!dir) return shoot(`sessions/${id}`, path.join(REPOSITORY, "docs/console.png"));
  const places = [
    `sessions/${id}`,
    `sessions/${id}/turn_${id.slice(4)}_2`,
    `sessions/${table}`,
    "inbox",
    "sessions",
    "new",
    "plugins",
    "operations",
    "schedules",
  ];
  for (const [colorScheme, width, height] of [
    ["light", 1280, 900],
    ["dark", 390, 800],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height });
    for (const [at, place] of places.entries()) await shoot(place, path.join(dir, `${colorScheme}-${at}.png`));
  }
});
