// Column charts of tokens and cost, and a waterfall of time.

import { h } from "../dom.js";
import { cost, count, duration } from "../format.js";

/** @import { Usage } from "api" */
/** @typedef {{label: string, name: string, usage: Usage, href?: string, isCurrent?: boolean}} Column */
/** @typedef {{kind: "model" | "tool" | "wait", label: string, start: number, end: number, tone?: string}} Span */
/** @typedef {[string, string, (usage: Usage) => number]} Series Its style, its name and its value. */

/** @type {Series[]} */
const TOKENS = [
  ["cached", "Cached", (usage) => usage.cache_read_input_tokens],
  ["input", "Input", (usage) => usage.input_tokens + usage.cache_creation_input_tokens],
  ["output", "Output", (usage) => usage.output_tokens],
];
/** @type {Series[]} */
const COST = [["cost", "Cost", (usage) => usage.cost_usd ?? 0]];
const MAX_LABELS = 10;

/** @param {string} each What a column stands for. @param {Column[]} columns */
export function usageCharts(each, columns) {
  const unpriced = "No cost to show. Give the model a price in the config.";
  const tokens = chart(`Tokens by ${each}`, columns, TOKENS, count, "The model reported no tokens.");
  return h("div", { class: "charts" }, tokens, chart(`Cost by ${each}`, columns, COST, cost, unpriced));
}

/** The least of 1, 2, 4, 6, 8 and 10 times a power of ten that is not below it. @param {number} most */
function roundUp(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= most) ?? 10) * power;
}

/** @param {string[][]} series */
function legend(series) {
  return h(
    "span",
    { class: "legend" },
    series.map(([style, name]) => h("span", {}, h("i", { "data-series": style }), name)),
  );
}

/** @param {string} title @param {Column[]} columns @param {Series[]} series @param {(value: number) => string} format @param {string} nothing */
function chart(title, columns, series, format, nothing) {
  const most = Math.max(0, ...columns.map(({ usage }) => series.reduce((sum, [, , value]) => sum + value(usage), 0)));
  const caption = h(
    "figcaption",
    {},
    h("strong", { class: "grow" }, title),
    series.length > 1 && legend(series.map(([style, name]) => [style, name])),
  );
  if (most === 0) return h("figure", { class: "card" }, caption, h("p", { class: "no-data" }, nothing));
  const [top, stride] = [roundUp(most), Math.ceil(columns.length / MAX_LABELS)];
  const bars = columns.map(({ label, name, usage, href, isCurrent }, at) => {
    const description = `${name}: ${series.map(([, its, value]) => `${its.toLowerCase()} ${format(value(usage))}`).join(", ")}`;
    const parts = series.map(([style, , value]) => h("i", { "data-series": style, "--share": value(usage) / top }));
    const attributes = {
      class: "bar",
      title: description,
      "aria-label": description,
      "aria-current": isCurrent && "true",
      "data-label": at % stride === 0 && label,
    };
    return href ? h("a", { ...attributes, href }, parts) : h("span", { ...attributes, role: "img" }, parts);
  });
  const axis = h(
    "div",
    { class: "axis", "aria-hidden": "true" },
    [top, top / 2, 0].map((value) => h("span", {}, format(value))),
  );
  return h("figure", { class: "card" }, caption, h("div", { class: "plot" }, axis, h("div", { class: "bars" }, bars)));
}

/** @param {Span[]} spans @param {number} start @param {number} end */
export function waterfall(spans, start, end) {
  const whole = Math.max(1, end - start);
  const rows = spans.map((span) => {
    const bar = h("i", {
      "data-series": span.kind,
      "data-tone": span.tone,
      "--from": (span.start - start) / whole,
      "--share": (span.end - span.start) / whole,
    });
    return h(
      "li",
      {},
      h("span", { class: "line", title: span.label }, span.label),
      h("span", { class: "track" }, bar),
      h("small", {}, duration(span.end - span.start)),
    );
  });
  const caption = h(
    "figcaption",
    {},
    h("strong", { class: "grow" }, "Where the time went"),
    legend([
      ["model", "Model"],
      ["tool", "Tool"],
      ["wait", "Waiting for a person"],
    ]),
  );
  return h(
    "figure",
    { class: "card" },
    caption,
    rows.length > 0
      ? h("ol", { class: "waterfall" }, rows)
      : h("p", { class: "no-data" }, "It called no model and no tool."),
  );
}
