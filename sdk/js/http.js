// What a provider needs around `fetch`. The host adds the credential and the framing headers.

/** @import { Error as Failure, ErrorKind } from "tidewell:plugin/provider-guest@0.1.0" */
/** @typedef {Exclude<ErrorKind["tag"], "other">} Kind */

const QUOTE_LENGTH = 500;

/** Throw this to fail the model call. Any other exception is a trap. */
export class ProviderError extends Error {
  /**
   * @param {Kind} kind
   * @param {string} message
   * @param {bigint} [retryAfterMs]
   */
  constructor(kind, message, retryAfterMs) {
    super(message);
    /** @type {Failure} */
    this.payload = { kind: { tag: kind }, message, retryAfterMs, sent: true };
  }
}

/**
 * Sends `value` as JSON. A status that is not a success fails the model call with what it usually means.
 * @param {string} url
 * @param {unknown} value
 * @param {Record<string, string>} [headers]
 * @returns {Promise<Response>}
 */
export async function postJson(url, value, headers = {}) {
  const request = { method: "POST", headers: { "content-type": "application/json", ...headers } };
  const response = await fetch(url, { ...request, body: JSON.stringify(value) }).catch((cause) => {
    throw new ProviderError("unavailable", `${url}: ${cause}`);
  });
  if (!response.ok) {
    const said = (await response.text().catch(() => "")).slice(0, QUOTE_LENGTH);
    const seconds = response.headers.get("retry-after")?.match(/^\d{1,9}$/)?.[0];
    const wait = seconds === undefined ? undefined : BigInt(seconds) * 1000n;
    throw new ProviderError(kindOf(response.status), `HTTP ${response.status}: ${said}`, wait);
  }
  return response;
}

/**
 * The body's lines without their ends, each as soon as it is whole.
 * @param {Response} response
 * @returns {AsyncGenerator<string>}
 */
export async function* linesOf(response) {
  const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
  let line = "";
  while (reader) {
    const { done, value } = await reader.read().catch(() => {
      throw new ProviderError("unavailable", "the connection broke in the middle of the reply");
    });
    if (done) break;
    const [first, ...rest] = decoder.decode(value, { stream: true }).split("\n");
    line += first;
    for (const next of rest) {
      yield line.replace(/\r$/, "");
      line = next;
    }
  }
  if (line) yield line;
}

/**
 * The body's server-sent events.
 * @param {Response} response
 * @returns {AsyncGenerator<{name: string, data: string}>}
 */
export async function* eventsOf(response) {
  let name = "";
  /** @type {string[]} */
  let data = [];
  for await (const line of linesOf(response)) {
    const [, field, value] = line.match(/^(event|data): ?(.*)/s) ?? [];
    if (field === "event") name = value;
    else if (field === "data") data.push(value);
    else if (!line) {
      if (data.length) yield { name, data: data.join("\n") };
      [name, data] = ["", []];
    }
  }
}

/**
 * @param {number} status
 * @returns {Kind}
 */
function kindOf(status) {
  if (status === 401 || status === 403) return "auth";
  if (status === 402) return "quota-exhausted";
  if (status === 429) return "rate-limited";
  if (status === 408 || status >= 500) return "unavailable";
  return status >= 400 ? "invalid-request" : "invalid-response";
}
