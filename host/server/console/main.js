// Signs in, and shows the page that the address names.

import { onSignOut, signIn, token } from "./api.js";
import { h } from "./dom.js";
import { resumeSending } from "./outbox.js";
import { inboxPage } from "./pages/inbox.js";
import { newSessionPage } from "./pages/new-session.js";
import { operationsPage } from "./pages/operations.js";
import { pluginsPage } from "./pages/plugins.js";
import { schedulesPage } from "./pages/schedules.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { emptyState, page } from "./parts/page.js";
import { applyTheme, shell } from "./parts/shell.js";
import { sessionPage } from "./session/page.js";

/** @type {Map<string, (signal: AbortSignal) => HTMLElement>} */
const PAGES = new Map([
  ["inbox", inboxPage],
  ["new", newSessionPage],
  ["sessions", sessionsPage],
  ["schedules", schedulesPage],
  ["operations", operationsPage],
  ["plugins", pluginsPage],
]);

let visit = new AbortController();
let signedIn = new AbortController();
/** @type {ReturnType<typeof shell> | undefined} */
let frame;

function route() {
  if (location.hash.startsWith("#token=")) {
    signIn(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/inbox");
    leave();
  }
  visit.abort();
  visit = new AbortController();
  if (!token()) {
    return document.body.replaceChildren(signInPage(route));
  }
  const isFirst = !frame;
  if (!frame) {
    frame = shell(signedIn.signal);
    document.body.replaceChildren(frame.element);
    resumeSending();
  }
  const [, name = "inbox", id, tab] = location.hash.split("/");
  const shown =
    name === "sessions" && id ? sessionPage(id, tab, visit.signal) : (PAGES.get(name) ?? lostPage)(visit.signal);
  frame.show(name, id, shown);
  // A screen reader starts at the new page, unless that has a field to type in.
  const field = matchMedia("(pointer: fine)").matches ? shown.querySelector("[data-first]") : null;
  const start = field ?? (isFirst ? null : shown.querySelector("h1"));
  if (start instanceof HTMLElement) start.focus();
}

function leave() {
  signedIn.abort();
  signedIn = new AbortController();
  frame = undefined;
}

function lostPage() {
  const home = h("a", { class: "button", href: "#/inbox" }, "Go to the inbox");
  return page("Not found", "", emptyState("search", "There is no such page", "Check the address.", home));
}

onSignOut(() => {
  leave();
  route();
});
addEventListener("hashchange", route);
applyTheme();
route();
