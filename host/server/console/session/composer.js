// Where a message is written, with those that still wait above it.

import { change, path } from "../api.js";
import { h, icon, showEach } from "../dom.js";
import { textOf } from "../format.js";
import { discard, outbox, send, unsent } from "../outbox.js";
import { messageBox } from "../parts/message-box.js";
import { action, pill } from "../parts/page.js";

/** @import { Input, Snapshot } from "api" */
/** @typedef {{id: string, text: string, state: "queued" | "steering" | "sending" | "refused", canSteer?: boolean, error?: string}} Waiting */

export class Composer {
  /** @type {Snapshot | undefined} */
  #session;
  /** @type {Input[]} */
  #untaken = [];
  #list = h("ul", { class: "queue", "aria-label": "Messages that wait" });

  /** @param {string} id @param {() => void} onSend @param {AbortSignal} signal */
  constructor(id, onSend, signal) {
    this.id = id;
    const submit = (/** @type {"queue" | "steer"} */ mode) => {
      if (this.box.element.value.trim()) {
        send(id, this.box.element.value, mode);
        this.box.set("");
        onSend();
      }
      this.box.element.focus();
    };
    this.box = messageBox(id, (event) => submit(event.ctrlKey || event.metaKey ? "steer" : "queue"));
    this.label = h("span", {}, "Send");
    this.steer = h(
      "button",
      { click: () => submit("steer"), hidden: true, title: "Give it to the running turn (Ctrl+Enter)" },
      "Steer",
    );
    const stop = () => change("POST", path`/sessions/${id}/cancel`, { turn: this.#session?.turn });
    this.stop = action([icon("stop"), "Stop"], stop, { class: "danger", hidden: true });
    this.paused = h(
      "p",
      { class: "paused", hidden: true },
      (this.why = h("span")),
      action("Resume", () => change("POST", path`/sessions/${id}/resume`)),
    );
    const buttons = h(
      "div",
      { class: "actions" },
      this.stop,
      this.steer,
      h("button", { class: "primary", click: () => submit("queue") }, icon("send"), this.label),
    );
    this.element = h(
      "div",
      { class: "column dock" },
      this.paused,
      this.#list,
      h("div", { class: "composer" }, this.box.element, buttons),
    );
    outbox.addEventListener("change", () => this.#drawList(), { signal });
    this.#drawList();
  }

  /** @param {Snapshot} session @param {Input[]} untaken The accepted messages that no turn has taken. */
  show(session, untaken) {
    [this.#session, this.#untaken] = [session, untaken];
    const isBusy = session.status !== "idle";
    this.steer.hidden = !isBusy;
    this.stop.hidden = !isBusy && !session.children.some((child) => child.busy);
    this.label.textContent = isBusy ? "Queue" : "Send";
    this.paused.hidden = !session.held && !(session.paused && session.queue?.length);
    this.why.textContent = session.held
      ? "This session was restored from a backup. Its next steps may already have run once."
      : "The queue is paused.";
    this.#drawList();
  }

  #drawList() {
    const queue = this.#session?.queue ?? [];
    const canSteer = this.#session?.status !== "idle";
    const steering = this.#untaken.filter(({ id }) => canSteer && !queue.some((queued) => queued.id === id));
    const accepted = new Set([...queue, ...steering].map(({ id }) => id));
    /** @type {Waiting[]} */
    const waiting = [];
    for (const { id, content } of steering) waiting.push({ id, text: textOf(content), state: "steering" });
    for (const { id, content } of queue) waiting.push({ id, text: textOf(content), state: "queued", canSteer });
    for (const { id, session, content, error } of unsent()) {
      if (session === this.id && !accepted.has(id))
        waiting.push({ id, text: content, state: error ? "refused" : "sending", error });
    }
    showEach(this.#list, waiting, (message) => this.#row(message));
  }

  /** @param {Waiting} message */
  #row({ id, text, state, canSteer, error }) {
    const place = path`/sessions/${this.id}/queue/${id}`;
    const takeBack = async () => {
      this.box.set([text, this.box.element.value].filter(Boolean).join("\n\n"));
      discard(id);
    };
    const controls = state === "queued" && [
      action("Run next", () => change("POST", `${place}/promote`), { class: "ghost" }),
      canSteer && action("Steer now", () => change("POST", `${place}/promote`, { mode: "steer" }), { class: "ghost" }),
      action([icon("cross")], () => change("DELETE", place), {
        class: "ghost",
        title: "Remove",
        "aria-label": "Remove from the queue",
      }),
    ];
    const about = h(
      "span",
      { class: "grow" },
      h("span", { class: "line" }, text.slice(0, 300)),
      error && h("small", { class: "fault" }, error),
    );
    return h("li", {}, pill(state), about, controls, error && action("Edit", takeBack));
  }
}
