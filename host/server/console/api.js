// Calls the server, and keeps track of whether it can be reached.

import { forgetFrom, recall, remember } from "./memory.js";

const POLL_MS = 2000;
const HIDDEN_POLL_MS = 20_000;
const REPLY_MS = 30_000;

/** Fires `online`, `offline`, `signout`, and `change` when this page has changed something. */
export const news = new EventTarget();
let wasRefused = false;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no reply. @param {string} message */
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }

  /** Whether the same request may work later. */
  get isPassing() {
    return [0, 401, 408, 429, 502, 503, 504].includes(this.status);
  }
}

export const token = () => recall("token");
export const tokenWasRefused = () => wasRefused;

/** @param {string} given */
export function signIn(given) {
  wasRefused = !/^[!-~]+$/.test(given);
  remember("token", wasRefused ? "" : given);
}

export function signOut() {
  for (const start of ["token", "draft:", "outbox:"]) forgetFrom(start);
  news.dispatchEvent(new Event("signout"));
}

/** @param {() => void} listener */
export function onSignOut(listener) {
  news.addEventListener("signout", listener);
}

/** A path whose values stay in their places. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(value)));
}

/** @param {string} method @param {string} route @param {unknown} [body] @returns {Promise<Response>} */
export async function request(method, route, body) {
  const sent = token();
  const headers = { authorization: `Bearer ${sent}`, "content-type": "application/json" };
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(REPLY_MS) };
  const response = await fetch(`v1${route}`, options).catch(() => undefined);
  // A proxy answers for a server that is down.
  const isReached = response !== undefined && ![502, 504].includes(response.status);
  news.dispatchEvent(new Event(isReached ? "online" : "offline"));
  if (!isReached) throw new ApiError(0, "The server cannot be reached. Check that it is running.");
  if (response.ok) return response;
  if (response.status === 401 && sent && sent === token()) {
    wasRefused = true;
    remember("token", "");
    news.dispatchEvent(new Event("signout"));
  }
  const refusal = await response.json().catch(() => undefined);
  throw new ApiError(response.status, refusal?.error?.message ?? `The server answered ${response.status}.`);
}

/** @param {Response} response @returns {Promise<any>} */
export function json(response) {
  return response.json().catch(() => Promise.reject(new ApiError(0, "The server's reply broke off.")));
}

/** @param {string} route @returns {Promise<any>} */
export async function get(route) {
  return json(await request("GET", route));
}

/** @param {"POST" | "DELETE"} method @param {string} route @param {unknown} [body] @returns {Promise<any>} */
export async function change(method, route, body) {
  const response = await request(method, route, body);
  news.dispatchEvent(new Event("change"));
  return response.status === 204 ? undefined : json(response);
}

/**
 * The first `pages` pages of a list.
 * @param {string} route With a query. @param {number} pages @returns {Promise<{data: any[], next?: string}>}
 */
export async function getPages(route, pages) {
  let list = await get(route);
  for (let read = 1; read < pages && list.next; read++) {
    const more = await get(route + path`&after=${list.next}`);
    list = { data: [...list.data, ...more.data], next: more.next };
  }
  return list;
}

/**
 * Runs `work` one call at a time. Calls that come meanwhile become one more.
 * @param {() => Promise<void>} work @returns {() => Promise<void>}
 */
export function coalesced(work) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

/**
 * Runs `work` now, every few seconds, and whenever this page changes something.
 * @param {AbortSignal} signal @param {() => Promise<void>} work @param {(error: Error) => void} [onError]
 */
export function poll(signal, work, onError = () => {}) {
  let timer = 0;
  const run = coalesced(async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    await work().catch(onError);
    timer = setTimeout(run, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  });
  news.addEventListener("change", run, { signal });
  document.addEventListener("visibilitychange", run, { signal });
  run();
  return run;
}
