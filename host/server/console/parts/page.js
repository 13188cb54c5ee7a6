// What pages are made of.

import { ApiError, getPages, poll } from "../api.js";
import { fill, h, icon, showEach } from "../dom.js";

/** @import { Child, Icon } from "../dom.js" */

/** @param {string} title @param {string} purpose @param {(Child | Child[])[]} body */
export function page(title, purpose, ...body) {
  const header = h("header", {}, h("h1", { tabindex: -1 }, title), purpose && h("p", { class: "quiet" }, purpose));
  return h("div", { class: "page" }, h("div", { class: "column" }, header, ...body));
}

/** @param {Icon} picture @param {string} title @param {string} advice @param {Child[]} more */
export function emptyState(picture, title, advice, ...more) {
  return h("div", { class: "empty" }, icon(picture), h("h2", {}, title), h("p", {}, advice), more);
}

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  return h("div", { class: "problem", role: "alert" }, icon("alert"), h("span", {}, message));
}

/** @param {string} tone @param {string} [text] */
export function pill(tone, text = tone) {
  return h("span", { class: "pill", "data-tone": tone }, text);
}

/** @param {unknown} error */
export function toast(error) {
  const element = h("div", { class: "toast" }, problem(error));
  document.querySelector(".toast")?.remove();
  document.body.append(element);
  setTimeout(() => element.remove(), 8000);
}

/**
 * A button that cannot be pressed again while it works, and says if it failed.
 * @param {Child[] | string} label @param {() => Promise<unknown>} work @param {import("../dom.js").Attributes} [attributes]
 */
export function action(label, work, attributes = {}) {
  const button = h("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await work().catch(toast);
    button.ariaBusy = null;
  });
  return button;
}

/**
 * A list that keeps itself current, with its states for loading, nothing, more and failure.
 * @template Item
 * @param {AbortSignal} signal
 * @param {{route: string, draw: (item: Item) => Element, empty: Element, key?: (item: Item) => string, layout?: string,
 *   note?: (list: any) => Child}} options
 */
export function liveList(signal, { route, draw, empty, key, layout = "rows", note }) {
  let pages = 1;
  const [list, above] = [h("ul", { class: layout }), h("div", {}, h("p", { class: "loading" }, "Loading…"))];
  const more = action("Show more", () => (pages++, refresh()), { class: "more", hidden: true });
  const load = async () => {
    const found = await getPages(route, pages);
    showEach(list, found.data, draw, key);
    const shown = note?.(found) || (found.data.length === 0 && empty);
    if (!(shown instanceof Node && above.firstChild?.isEqualNode(shown))) fill(above, shown);
    more.hidden = !found.next;
  };
  const refresh = poll(signal, load, (error) => {
    // What was loaded stays, and the banner tells of a server that is away.
    if (list.childElementCount === 0 || !(error instanceof ApiError && error.status === 0)) fill(above, problem(error));
  });
  return h("div", { class: "stack" }, above, list, more);
}
