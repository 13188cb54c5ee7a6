// One session as it happens: its latest events, those to come, and its snapshot. It reconnects by itself, and goes on
// from the last event that it has.

import { ApiError, get, news, path, poll, token } from "../api.js";

/** @import { Event, Snapshot } from "api" */
/** @typedef {{snapshot: (session: Snapshot) => void, events: (all: Event[]) => void, event: (event: Event) => void, failed: (error: Error) => void}} Viewer */

/** A long session opens at its end. */
const EVENTS_AT_ONCE = 400;
const RECONNECT_MS = [250, 500, 1000, 2000, 4000];

export class Feed {
  /** The stored events that are loaded, with no gap. @type {Event[]} */
  events = [];
  /** @type {WebSocket | undefined} */
  #socket;
  #failures = 0;
  #isOpened = false;
  #cursorSince = { seq: -1, polls: 0 };

  /** @param {string} id @param {Viewer} viewer @param {AbortSignal} signal */
  constructor(id, viewer, signal) {
    this.id = id;
    this.viewer = viewer;
    this.signal = signal;
    this.refresh = poll(signal, () => this.#look(), viewer.failed);
    signal.addEventListener("abort", () => this.#socket?.close());
  }

  get cursor() {
    return this.events.at(-1)?.seq ?? 0;
  }

  get hasEarlier() {
    return (this.events[0]?.seq ?? 1) > 1;
  }

  async loadEarlier() {
    const earlier = await this.#read((this.events[0]?.seq ?? 1) - 1);
    this.events = [...earlier, ...this.events];
    this.viewer.events(this.events);
  }

  async #look() {
    /** @type {Snapshot} */
    const session = await get(path`/sessions/${this.id}`);
    if (!this.#isOpened) {
      this.events = await this.#read(session.last_seq);
      this.#isOpened = true;
      this.viewer.events(this.events);
      this.#connect();
    }
    this.viewer.snapshot(session);
    // A socket can die without a word, as when a laptop sleeps. The log moving on without it gives that away.
    const isStuck = session.last_seq > this.cursor && this.#cursorSince.seq === this.cursor;
    this.#cursorSince = { seq: this.cursor, polls: isStuck ? this.#cursorSince.polls + 1 : 0 };
    if (this.#cursorSince.polls % 4 === 3) this.#connect();
  }

  /** The events that lead up to `last`. @param {number} last */
  async #read(last) {
    /** @type {Event[]} */
    const events = [];
    for (let after = Math.max(0, last - EVENTS_AT_ONCE); after < last; after = events.at(-1)?.seq ?? last) {
      events.push(...(await get(path`/sessions/${this.id}/events?after=${after}&limit=${last - after}`)).data);
    }
    return events;
  }

  #connect() {
    this.#socket?.close();
    if (this.signal.aborted) return;
    const url = new URL(path`v1/sessions/${this.id}/ws?after=${this.cursor}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    // A protocol's name cannot hold every character that a token can.
    const key = btoa(token() ?? "")
      .replaceAll("+", "-")
      .replaceAll("/", "_")
      .replaceAll("=", "");
    const socket = (this.#socket = new WebSocket(url, ["tidewell", `bearer64.${key}`]));
    socket.addEventListener("message", ({ data }) => socket === this.#socket && this.#receive(JSON.parse(data)));
    socket.addEventListener("close", () => {
      const again = async () => {
        const isGone = await get(path`/sessions/${this.id}`).then(
          () => false,
          (error) => error instanceof ApiError && !error.isPassing,
        );
        if (socket === this.#socket && !isGone) this.#connect();
      };
      if (socket === this.#socket && !this.signal.aborted)
        setTimeout(again, RECONNECT_MS[this.#failures++] ?? RECONNECT_MS.at(-1));
    });
  }

  /** @param {Event | {type: "snapshot"}} frame */
  #receive(frame) {
    if (frame.type === "snapshot") {
      this.#failures = 0;
      news.dispatchEvent(new CustomEvent("online"));
      return;
    }
    if (frame.seq) {
      this.events.push(frame);
      this.refresh();
    }
    this.viewer.event(frame);
  }
}
