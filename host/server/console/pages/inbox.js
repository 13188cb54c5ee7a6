import { h } from "../dom.js";
import { elicitationCard, elicitationKey } from "../parts/elicitation.js";
import { emptyState, liveList, page } from "../parts/page.js";

/** @param {AbortSignal} signal */
export function inboxPage(signal) {
  const start = h("a", { class: "button", href: "#/new" }, "Start a session");
  const empty = emptyState(
    "inbox",
    "Nothing waits for you",
    "When an agent needs an approval or an answer, it appears here.",
    start,
  );
  const list = liveList(signal, {
    route: "/elicitations?limit=25",
    draw: elicitationCard,
    key: elicitationKey,
    empty,
    layout: "stack",
  });
  return page("Inbox", "Approvals, questions and forms from every session.", list);
}
