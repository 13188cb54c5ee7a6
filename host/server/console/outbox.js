// Messages on their way. Each is kept in the browser until the server has it, and has an id, so that sending it twice is
// harmless.

import { ApiError, change, coalesced, path, token } from "./api.js";
import { keysFrom, recall, remember } from "./memory.js";

/** @typedef {{id: string, session: string, content: string, mode: "queue" | "steer", error?: string}} Outgoing */

const RETRY_MS = 1000;

/** Fires `change`. */
export const outbox = new EventTarget();
let lastTime = 0;

/** @param {string} session @param {string} content @param {Outgoing["mode"]} mode */
export function send(session, content, mode) {
  lastTime = Math.max(lastTime + 1, Date.now());
  const id = `web_${lastTime}_${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
  store(id, { id, session, content, mode });
  resumeSending();
}

/** Oldest first. @returns {Outgoing[]} */
export function unsent() {
  return keysFrom("outbox:").flatMap((key) => JSON.parse(recall(key) ?? "[]"));
}

/** @param {string} id */
export function discard(id) {
  store(id, undefined);
}

/** @param {string} id @param {Outgoing | undefined} message */
function store(id, message) {
  remember(`outbox:${id}`, message ? JSON.stringify(message) : "");
  outbox.dispatchEvent(new Event("change"));
}

export const resumeSending = coalesced(async () => {
  const heldUp = new Set();
  for (const message of unsent()) {
    const { id, session, content, mode, error } = message;
    if (error || heldUp.has(session) || !token()) continue;
    try {
      await change("POST", path`/sessions/${session}/messages`, { id, content, mode });
      discard(id);
    } catch (refusal) {
      if (refusal instanceof ApiError && !refusal.isPassing) store(id, { ...message, error: refusal.message });
      else heldUp.add(session);
    }
  }
  if (heldUp.size > 0) setTimeout(resumeSending, RETRY_MS);
});
