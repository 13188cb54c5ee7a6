import { change, get, poll } from "../api.js";
import { fill, h, icon, showEach } from "../dom.js";
import { recall, remember } from "../memory.js";
import { send } from "../outbox.js";
import { messageBox } from "../parts/message-box.js";
import { action, page, pill, problem } from "../parts/page.js";

/** @import { AgentStatus } from "api" */

const ONLY_DEMO =
  "Only the scripted demo is set up. To talk to a model, set OPENAI_API_KEY or ANTHROPIC_API_KEY and start the server again, or add an agent to its config.";

/** @param {AbortSignal} signal */
export function newSessionPage(signal) {
  const [choices, note] = [h("div", { class: "choices", role: "radiogroup", "aria-label": "Agent" }), h("div")];
  const box = messageBox("new", () => start.click());
  const begin = async () => {
    const agent = /** @type {HTMLInputElement | null} */ (choices.querySelector(":checked"))?.value;
    if (!agent || !box.element.value.trim()) return box.element.focus();
    const { id } = await change("POST", "/sessions", { agent });
    remember("agent", agent);
    send(id, box.element.value, "queue");
    box.set("");
    location.hash = `#/sessions/${id}`;
  };
  const start = action([icon("send"), "Start"], begin, { class: "primary" });
  const load = async () => {
    /** @type {AgentStatus[]} */
    const agents = (await get("/agents")).data;
    const wanted =
      agents.find((it) => it.name === recall("agent")) ??
      agents.find((it) => it.default) ??
      agents.find((it) => !it.scripted) ??
      agents[0];
    showEach(choices, agents, (agent) => choice(agent, agent === wanted));
    fill(note, agents.length === 1 && agents[0].scripted && h("p", { class: "quiet" }, ONLY_DEMO));
  };
  poll(signal, load, (error) => fill(note, problem(error)));
  return page(
    "New session",
    "Choose an agent, and say what you need.",
    choices,
    h("div", { class: "composer tall" }, box.element, h("div", { class: "actions" }, start)),
    note,
  );
}

/** @param {AgentStatus} agent @param {boolean} checked */
function choice({ name, model, gates, scripted }, checked) {
  const facts = `${model} · ${gates.length > 0 ? `gated by ${gates.join(", ")}` : "no gate"}`;
  const about = h(
    "span",
    { class: "grow" },
    h("strong", { class: "line" }, name),
    h("small", { class: "line" }, facts),
  );
  return h(
    "label",
    { class: "card choice" },
    h("input", { type: "radio", name: "agent", value: name, checked }),
    about,
    scripted && pill("idle", "scripted"),
  );
}
