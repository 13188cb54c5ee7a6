// One turn's time, tokens and cost, and how it compares with the session's other turns.

import { get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { cost, count, duration, textOf, tokens } from "../format.js";
import { emptyState } from "../parts/page.js";
import { usageCharts, waterfall } from "./charts.js";
import { subject } from "./tool-call.js";

/** @import { Event, ModelCall, Usage } from "api" */
/** @import { Span } from "./charts.js" */
/** @import { Feed } from "./feed.js" */
/** @typedef {{id: string, prompt: string, events: Event[], usage?: Usage}} Turn */

const MAX_TURNS_CHARTED = 40;

/** @param {Element} element @param {Feed} feed @param {string} wanted A turn's id, or anything else for the latest. */
export async function showTimeline(element, feed, wanted) {
  const isMissing = () =>
    wanted.startsWith("turn_")
      ? !turnsOf(feed.events).some(({ id }) => id === wanted)
      : turnsOf(feed.events).length === 0;
  while (feed.hasEarlier && isMissing() && !feed.signal.aborted) await feed.loadEarlier();
  const turns = turnsOf(feed.events);
  const turn = turns.find(({ id }) => id === wanted) ?? turns.at(-1);
  if (!turn)
    return fill(
      element,
      emptyState("clock", "No turn yet", "Send a message, and see here where its time and tokens go."),
    );
  /** @type {ModelCall[]} */
  const calls = (await get(path`/sessions/${feed.id}/turns/${turn.id}/model-calls`)).data;

  const start = timeOf(turn.events[0]);
  const end = turn.usage ? timeOf(turn.events[turn.events.length - 1]) : Date.now();
  const all = spans(turn, calls, end);
  const link = (/** @type {Turn} */ { id }) => `#/sessions/${feed.id}/${id}`;
  const choose = (/** @type {{target: HTMLSelectElement}} */ { target }) => (location.hash = target.value);
  const options = turns.map((it, at) =>
    h("option", { value: link(it), selected: it === turn }, `${at + 1}. ${it.prompt.slice(0, 80)}`),
  );
  const figures = [
    [turn.usage ? "Took" : "So far", duration(end - start)],
    ["Model calls", String(calls.length)],
    ["Tool calls", String(all.filter(({ kind }) => kind === "tool").length)],
    ["Tokens", count(turn.usage ? tokens(turn.usage) : calls.reduce((sum, call) => sum + tokens(call.usage), 0))],
    ["Cost", cost(turn.usage?.cost_usd) || "–"],
  ];
  const byTurn = turns.flatMap((it, at) =>
    it.usage
      ? { label: String(at + 1), name: `Turn ${at + 1}`, usage: it.usage, href: link(it), isCurrent: it === turn }
      : [],
  );
  fill(
    element,
    h(
      "label",
      { class: "field" },
      h("span", { class: "caption" }, feed.hasEarlier ? "Turn, of the latest" : "Turn"),
      h("select", { change: choose }, options),
    ),
    h(
      "dl",
      { class: "figures" },
      figures.map(([name, value]) => h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, value))),
    ),
    waterfall(all, start, end),
    usageCharts(
      "model call",
      calls.map(({ model, usage }, at) => ({ label: String(at + 1), name: `Call ${at + 1}, to ${model}`, usage })),
    ),
    byTurn.length > 1 && usageCharts("turn", byTurn.slice(-MAX_TURNS_CHARTED)),
  );
}

/** @param {Event} event */
const timeOf = (event) => Date.parse(event.time ?? "");

/** Those whose start is among the events. @param {Event[]} events */
function turnsOf(events) {
  /** @type {Map<string, Turn>} */
  const turns = new Map();
  const prompts = new Map(
    events.flatMap((event) => (event.type === "message.accepted" ? [[event.message.id, event.message.content]] : [])),
  );
  for (const event of events) {
    if (event.type === "turn.started" && event.turn) {
      turns.set(event.turn, {
        id: event.turn,
        prompt: textOf(prompts.get(event.message) ?? "An earlier message"),
        events: [],
      });
    }
    const turn = turns.get(event.turn ?? "");
    if (!turn || turn.usage) continue;
    turn.events.push(event);
    if ("usage" in event) turn.usage = event.usage;
  }
  return [...turns.values()];
}

/** @param {Turn} turn @param {ModelCall[]} calls @param {number} end @returns {Span[]} */
function spans({ events }, calls, end) {
  /** @type {Map<string, Span>} */
  const found = new Map();
  const close = (/** @type {string} */ id, /** @type {Partial<Span>} */ how) => Object.assign(found.get(id) ?? {}, how);
  for (const event of events) {
    const start = timeOf(event);
    if (event.type === "tool.started")
      found.set(event.call, { kind: "tool", label: `${event.name} ${subject(event.arguments)}`, start, end });
    if (event.type === "tool.completed") close(event.call, { end: start, tone: event.status });
    if (event.type === "elicitation.requested")
      found.set(event.elicitation.id, { kind: "wait", label: event.elicitation.message, start, end });
    if (event.type === "elicitation.resolved") close(event.elicitation, { end: start });
  }
  /** @type {Span[]} */
  const models = calls.map(({ model, started, ended }) => ({
    kind: "model",
    label: model,
    start: Date.parse(started),
    end: Date.parse(ended),
  }));
  return [...found.values(), ...models].toSorted((a, b) => a.start - b.start);
}
