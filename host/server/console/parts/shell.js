// The frame around every page: navigation, the count of what waits, recent sessions, and the connection's state.

import { get, news, poll, signOut } from "../api.js";
import { h, icon, showEach } from "../dom.js";
import { titleOf } from "../format.js";
import { recall, remember } from "../memory.js";

/** @import { Snapshot } from "api" */

/** @type {[string, string, import("../dom.js").Icon][]} */
const PLACES = [
  ["inbox", "Inbox", "inbox"],
  ["sessions", "Sessions", "chat"],
  ["schedules", "Schedules", "clock"],
  ["operations", "Operations", "layers"],
  ["plugins", "Plugins", "plug"],
];

export function applyTheme() {
  document.documentElement.dataset.theme = recall("theme") ?? "";
}

/** A choice that is the system's own is forgotten, so that the console follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (recall("theme") ?? system) === "dark" ? "light" : "dark";
  remember("theme", next === system ? "" : next);
  applyTheme();
}

export function brand() {
  return h("a", { class: "brand", href: "#/inbox" }, h("img", { src: "console/icon.svg", alt: "" }), "Tidewell");
}

/** @param {AbortSignal} signal */
export function shell(signal) {
  const [main, badge, recent] = [h("main"), h("span", { class: "badge" }), h("ul")];
  const banner = h(
    "div",
    { class: "banner", role: "status", hidden: true },
    "Reconnecting to the server. What you type is kept.",
  );
  const places = PLACES.map(([name, label, picture]) =>
    h("a", { href: `#/${name}` }, icon(picture), h("span", {}, label), name === "inbox" && badge),
  );
  const tools = h(
    "div",
    { class: "tools" },
    h(
      "button",
      { class: "ghost", click: switchTheme, title: "Switch between light and dark" },
      icon("theme"),
      h("span", {}, "Theme"),
    ),
    h("button", { class: "ghost", click: signOut, title: "Sign out" }, icon("leave"), h("span", {}, "Sign out")),
  );
  const side = h(
    "div",
    { class: "side" },
    brand(),
    h("a", { class: "button primary new", href: "#/new" }, icon("plus"), h("span", {}, "New session")),
    h("nav", { class: "places", "aria-label": "Pages" }, places),
    h("nav", { class: "recent", "aria-label": "Recent sessions" }, h("h2", {}, "Recent"), recent),
    tools,
  );
  const skip = h("button", { class: "skip", click: () => main.querySelector("h1")?.focus() }, "Skip to the page");

  let current = [""];
  const mark = () => {
    for (const link of side.querySelectorAll("nav a"))
      link.ariaCurrent = current.includes(link.getAttribute("href") ?? "") ? "page" : null;
  };
  news.addEventListener("offline", () => (banner.hidden = false), { signal });
  news.addEventListener("online", () => (banner.hidden = true), { signal });
  poll(signal, async () => {
    const [waiting, sessions] = await Promise.all([
      get("/elicitations?limit=20"),
      get("/sessions?roots=true&limit=15"),
    ]);
    badge.textContent = waiting.next ? "20+" : String(waiting.data.length || "");
    document.title = badge.textContent ? `(${badge.textContent}) Tidewell` : "Tidewell";
    showEach(recent, sessions.data, recentSession, ({ id, title, status }) => [id, title, status].join());
    mark();
  });

  return {
    element: h("div", { class: "shell" }, skip, side, h("div", { class: "stage" }, banner, main)),
    /** @param {string} name @param {string | undefined} id @param {Element} page */
    show(name, id, page) {
      current = [`#/${name}`, `#/${name}/${id}`];
      main.replaceChildren(page);
      mark();
    },
  };
}

/** @param {Pick<Snapshot, "status">} session */
export function statusDot({ status }) {
  return h("span", { class: "dot", "data-tone": status, role: "img", "aria-label": status, title: status });
}

/** @param {Snapshot} session */
function recentSession(session) {
  return h(
    "li",
    {},
    h("a", { href: `#/sessions/${session.id}` }, statusDot(session), h("span", { class: "line" }, titleOf(session))),
  );
}
