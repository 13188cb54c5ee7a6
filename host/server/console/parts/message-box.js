import { h } from "../dom.js";
import { drafted, remember } from "../memory.js";

/**
 * A box to write a message in, whose draft is kept. With a keyboard, Enter sends and Shift+Enter breaks the line.
 * @param {string} key @param {(event: KeyboardEvent) => void} onEnter
 */
export function messageBox(key, onEnter) {
  const element = drafted(
    key,
    h("textarea", { rows: 1, placeholder: "Write a message", "aria-label": "Message", "data-first": true }),
  );
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches) {
      event.preventDefault();
      onEnter(event);
    }
  });
  /** @param {string} text */
  const set = (text) => remember(`draft:${key}`, (element.value = text));
  return { element, set };
}
