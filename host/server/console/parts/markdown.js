// Shows Markdown. The server parses it into steps, and until it has, the text is shown as it is.

import { coalesced, json, request } from "../api.js";
import { h } from "../dom.js";

/** @import { Step } from "api" */

const TAGS = /** @type {const} */ (
  "a blockquote br code del em h3 h4 h5 h6 hr li ol p pre strong table td th tr ul"
).split(" ");
const MAX_DEPTH = 48;
const BATCH_TEXTS = 500;
const BATCH_CHARS = 2_000_000;

/** Those whose text is ahead of what was parsed. @type {Set<Prose>} */
const stale = new Set();

export class Prose {
  element = h("div", { class: "prose" });
  text = "";
  /** The text that the elements stand for. */
  parsed = "";
  /** The rest, so that no word waits for the server. */
  tail = h("span", { class: "tail" });

  /** @param {string} [text] */
  constructor(text = "") {
    this.element.append(this.tail);
    this.show(text);
  }

  /** @param {string} text */
  show(text) {
    if (text === this.text) return;
    this.text = text;
    if (!text.startsWith(this.parsed)) this.draw("", []);
    this.tail.textContent = text.slice(this.parsed.length);
    stale.add(this);
    queueMicrotask(parse);
  }

  /** @param {string} parsed @param {Step[]} steps */
  draw(parsed, steps) {
    this.parsed = parsed;
    this.element.replaceChildren();
    /** @type {Element[]} */
    const open = [this.element];
    let last = open[0];
    for (const step of steps) {
      const parent = open[Math.min(open.length - 1, MAX_DEPTH)];
      if (typeof step === "string") (last = parent).append(step);
      else if (step) open.push(parent.appendChild(element(step)));
      else open.pop();
    }
    this.tail.textContent = this.text.slice(parsed.length);
    (last.closest("p, li, pre, td") ?? this.element).append(this.tail);
  }
}

/** @param {{tag: string, detail?: string | null}} step */
function element({ tag, detail }) {
  if (tag === "a") return h("a", { href: detail, title: detail, target: "_blank", rel: "noopener noreferrer" });
  if (tag === "ol") return h("ol", { start: detail });
  const name = /** @type {"span"} */ (TAGS.includes(tag) ? tag : "span");
  return h(name, { "data-detail": detail, tabindex: ["pre", "table"].includes(tag) && 0 });
}

const parse = coalesced(async () => {
  while (stale.size > 0) {
    let chars = 0;
    // The newest are the ones on the screen.
    const batch = [...stale]
      .toReversed()
      .filter((prose, place) => place === 0 || (place < BATCH_TEXTS && (chars += prose.text.length) < BATCH_CHARS));
    const texts = batch.map((prose) => prose.text);
    for (const prose of batch) stale.delete(prose);
    let pause = 40 + texts.join("").length / 500;
    try {
      const { data } = await json(
        await request("POST", "/markdown", { texts: texts.map((text) => text.toWellFormed()) }),
      );
      batch.forEach((prose, place) => prose.text.startsWith(texts[place]) && prose.draw(texts[place], data[place]));
    } catch {
      for (const prose of batch) if (prose.element.isConnected) stale.add(prose);
      pause = 2000;
    }
    await new Promise((done) => setTimeout(done, Math.min(pause, 2000)));
  }
});
