// A tool call in a conversation: one line, which opens to its arguments and result.

import { fill, h, icon } from "../dom.js";
import { verbatim, words } from "../format.js";
import { code } from "../parts/code.js";

/** @import { ToolStatus } from "api" */

const SUBJECTS = ["command", "pattern", "path", "question", "task", "glob"];

/** What a call is about, in a line. @param {any} given */
export function subject(given) {
  const text =
    SUBJECTS.map((key) => given?.[key]).find((value) => typeof value === "string") ?? JSON.stringify(given ?? {});
  return text === "{}" ? "" : verbatim(text.slice(0, 300));
}

export class ToolCall {
  /** @type {string | undefined} */
  output;

  /** @param {string} name @param {unknown} given Its arguments. */
  constructor(name, given) {
    this.name = name;
    this.given = given;
    this.mark = h("span", { class: "mark" });
    this.state = h("small");
    this.body = h("div", { class: "stack" });
    const summary = h(
      "summary",
      {},
      this.mark,
      h("strong", {}, name),
      h("span", { class: "line grow mono" }, subject(given)),
      this.state,
    );
    this.element = h("details", { class: "tool", toggle: () => this.#drawBody() }, summary, this.body);
  }

  /** @param {ToolStatus | "waiting" | "running"} status @param {string} [output] */
  show(status, output) {
    this.output = output;
    this.element.dataset.tone = status;
    fill(this.mark, status !== "running" && icon(status === "ok" ? "check" : status === "waiting" ? "clock" : "cross"));
    fill(this.state, status !== "ok" && words(status));
    this.#drawBody();
  }

  /** Output can be large, so it is laid out only when someone looks. */
  #drawBody() {
    if (!this.element.open) return;
    const part = (/** @type {string} */ name, /** @type {unknown} */ value) =>
      value !== undefined && h("div", {}, h("small", {}, name), code(value));
    fill(this.body, part("Arguments", this.given), part("Result", this.output));
  }
}
