// Numbers, times and untrusted text, as people read them.

import { h } from "./dom.js";

/** @import { Input, Snapshot, Usage } from "api" */

const COUNT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {number} number */
export const count = (number) => COUNT.format(number);

/** @param {number | null | undefined} usd */
export const cost = (usd) => (usd == null ? "" : `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`);

/** Cached ones included. @param {Usage} usage */
export const tokens = (usage) => usage.total_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;

/** @param {Usage} usage */
export const spent = (usage) =>
  [tokens(usage) > 0 && `${count(tokens(usage))} tokens`, cost(usage.cost_usd)].filter(Boolean).join(" · ");

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");

/** @param {Pick<Snapshot, "title">} session */
export const titleOf = (session) => session.title || "New session";

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 90_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 5_400_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** @param {Input["content"]} content */
export function textOf(content) {
  return typeof content === "string"
    ? content
    : content.map((block) => (block.type === "text" ? block.text : "")).join("\n");
}

/**
 * Shows the characters that could make a command read as another: controls, and those that hide or reorder text.
 * @param {string} text
 */
export function verbatim(text) {
  const escape = (/** @type {string} */ found) =>
    "\n\t\u200d".includes(found) ? found : `\\u{${found.codePointAt(0)?.toString(16)}}`;
  return text.replaceAll("\r\n", "\n").replace(/[\p{Cc}\p{Cf}]/gu, escape);
}

/** A time, relative to now, that keeps itself current. @param {string} when */
export function time(when) {
  return h("time", { datetime: when, title: EXACT.format(new Date(when)) }, relative(when));
}

/** @param {string} when */
function relative(when) {
  const seconds = (Date.parse(when) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, least]) => Math.abs(seconds) >= least) ?? ["second", 1];
  return seconds < 1 && seconds > -60 ? "just now" : RELATIVE.format(Math.round(seconds / length), unit);
}

setInterval(() => {
  for (const element of document.hidden ? [] : document.querySelectorAll("time")) {
    const text = relative(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}, 1000);
