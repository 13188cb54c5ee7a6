// Commands, output and diffs, shown exactly.

import { h } from "../dom.js";
import { verbatim } from "../format.js";

/** @param {unknown} value Text, or else JSON. */
export function code(value) {
  return h(
    "pre",
    { class: "code", tabindex: 0 },
    verbatim(typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  );
}

/** @param {string} unified */
export function diff(unified) {
  const lines = verbatim(unified).replace(/\n$/, "").split("\n");
  const start = Math.max(
    0,
    lines.findIndex((line) => line.startsWith("@@")),
  );
  const line = (/** @type {string} */ text) => h("span", { "data-mark": text[0] }, `${text}\n`);
  return h("pre", { class: "code diff", tabindex: 0 }, lines.slice(start).map(line));
}
