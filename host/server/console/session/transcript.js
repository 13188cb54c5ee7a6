// A conversation, drawn from its events.

import { h } from "../dom.js";
import { duration, spent, textOf, time, words } from "../format.js";
import { Prose } from "../parts/markdown.js";
import { problem } from "../parts/page.js";
import { gateNote } from "./gate.js";
import { ToolCall } from "./tool-call.js";

/** @import { Event, Input } from "api" */
/** @import { Child } from "../dom.js" */

const NOTICES = new Map([
  ["late_answer", "A question from earlier has ended"],
  ["child", "News of a sub-agent"],
  ["job", "A background command has ended"],
]);

export class Transcript {
  element = h("div", { class: "transcript" });
  /** The messages that no turn has taken yet. @type {Map<string, Input>} */
  waiting = new Map();
  #stored = h("div", { role: "log", "aria-label": "Conversation" });
  #live = h("div");
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {Map<string, string>} */
  #asked = new Map();
  /** Decisions are logged before their message, and shown after it. @type {Element[]} */
  #decisions = [];
  /** @type {Prose | undefined} */
  #speech;
  /** @type {HTMLElement | undefined} */
  #thought;
  #started = 0;

  /** @param {string} session */
  constructor(session) {
    this.session = session;
    this.element.append(this.#stored, this.#live);
  }

  /** Draws it again, and keeps the message in the making. @param {Event[]} events */
  showAll(events) {
    const [speech, thought, live] = [this.#speech, this.#thought, [...this.#live.children]];
    [this.#speech, this.#thought, this.#decisions] = [undefined, undefined, []];
    this.#stored.replaceChildren();
    this.#calls.clear();
    this.waiting.clear();
    for (const event of events) this.add(event);
    [this.#speech, this.#thought] = [speech, thought];
    this.#live.replaceChildren(...live);
  }

  /** @param {Event} event */
  add(event) {
    switch (event.type) {
      case "message.accepted":
        return void this.waiting.set(event.message.id, event.message);
      case "message.removed":
        return void this.waiting.delete(event.message);
      case "turn.started":
        this.#started = Date.parse(event.time ?? "");
        return this.#take(event.message);
      case "message.steered":
        return this.#take(event.message, "Steered");
      case "text.delta":
        this.#speech ??= new Prose();
        if (!this.#speech.element.parentNode) this.#live.append(this.#speech.element);
        return this.#speech.show(this.#speech.text + event.text);
      case "reasoning.delta":
        if (!this.#thought)
          this.#live.prepend(
            h("details", { class: "notice" }, h("summary", {}, "Reasoning"), (this.#thought = h("p"))),
          );
        return this.#thought.append(event.text);
      case "text.reset":
        return this.#endSpeech();
      case "text.completed": {
        const speech = this.#speech ?? new Prose();
        speech.show(event.text);
        this.#stored.append(speech.element);
        this.#endSpeech();
        return this.#put();
      }
      case "gate.decided":
        this.#decisions.push(...[gateNote(event, this.#calls) ?? []].flat());
        return ["sent_back", "escalated"].includes(event.status) ? this.#put() : undefined;
      case "tool.started":
        return this.#call(event.call, event.name, event.arguments).show("running");
      case "tool.completed":
        return this.#call(event.call, event.name, undefined).show(event.status, event.output);
      case "elicitation.requested": {
        const { id, session, kind, message, tool } = event.elicitation;
        if (tool && session === event.session && kind !== "form")
          return this.#call(tool.call, tool.name, tool.arguments).show("waiting");
        return void this.#asked.set(
          id,
          `${session === event.session ? "A form" : `A sub-agent's ${kind}`}, “${message.slice(0, 120)}”,`,
        );
      }
      case "elicitation.resolved":
        return this.#asked.has(event.elicitation)
          ? this.#remark(`${this.#asked.get(event.elicitation)} was ${event.outcome}.`)
          : undefined;
      case "attempt.started":
        return event.parent_attempt ? this.#remark(`The model ${event.model} took over.`) : undefined;
      case "model.retrying":
        return this.#remark(`Trying ${event.model} again in ${duration(event.delay_ms)}: ${event.error.message}`);
      case "model.fallback":
        return this.#remark(`Falling back to ${event.to}: ${event.error.message}`);
      case "history.compacted":
        return this.#remark("From here on, the model sees a summary of the earlier messages.");
      case "tools.unavailable":
        return this.#put(problem(event.message));
      case "session.forked":
        this.waiting.clear();
        return this.#remark("Forked from ", h("a", { href: `#/sessions/${event.from}` }, "another session"), " here.");
      case "turn.failed":
      case "turn.completed":
      case "turn.cancelled":
        return this.#endTurn(event);
    }
  }

  /** @param {Element[]} elements */
  #put(...elements) {
    this.#stored.append(...this.#decisions.splice(0), ...elements);
  }

  /** @param {Child[]} parts */
  #remark(...parts) {
    this.#put(h("p", { class: "remark" }, parts));
  }

  #endSpeech() {
    [this.#speech, this.#thought] = [undefined, undefined];
    this.#live.replaceChildren();
  }

  /** @param {string} id @param {string} name @param {unknown} given */
  #call(id, name, given) {
    const known = this.#calls.get(id);
    if (known) return known;
    const call = new ToolCall(name, given);
    this.#calls.set(id, call);
    this.#put(call.element);
    return call;
  }

  /** @param {string} id @param {string} [label] */
  #take(id, label) {
    const message = this.waiting.get(id);
    this.waiting.delete(id);
    if (!message) return;
    const { content, origin } = message;
    if (NOTICES.has(origin))
      return this.#put(
        h("details", { class: "notice" }, h("summary", {}, NOTICES.get(origin)), h("p", {}, textOf(content))),
      );
    const images =
      typeof content === "string"
        ? []
        : content.map(
            (it) =>
              it.type === "image" &&
              h("img", { src: `data:${it.media_type};base64,${it.data}`, alt: "An attached image" }),
          );
    const caption = label ?? (origin !== "user" && words(origin));
    this.#put(h("div", { class: "said" }, caption && h("small", {}, caption), h("p", {}, textOf(content)), images));
  }

  /** @param {Event & {type: "turn.completed" | "turn.failed" | "turn.cancelled"}} event */
  #endTurn(event) {
    this.#endSpeech();
    if (event.type === "turn.failed")
      this.#put(problem(`The turn failed: ${event.error.message} (${event.error.code})`));
    const took = this.#started > 0 && duration(Date.parse(event.time ?? "") - this.#started);
    const facts = [event.type === "turn.cancelled" && "Stopped", took, spent(event.usage)].filter(Boolean).join(" · ");
    const link = h(
      "a",
      { href: `#/sessions/${this.session}/${event.turn}`, title: "See this turn's timeline" },
      facts || "Timeline",
    );
    this.#put(h("p", { class: "turn-end" }, link, event.time && time(event.time)));
  }
}
