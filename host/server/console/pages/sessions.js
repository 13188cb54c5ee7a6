import { h } from "../dom.js";
import { spent, time, titleOf } from "../format.js";
import { emptyState, liveList, page, pill } from "../parts/page.js";

/** @import { Snapshot } from "api" */

/** @param {AbortSignal} signal */
export function sessionsPage(signal) {
  const start = h("a", { class: "button primary", href: "#/new" }, "Start a session");
  const empty = emptyState(
    "chat",
    "No sessions yet",
    "Those from the API, the command line and editors are listed here too.",
    start,
  );
  return page(
    "Sessions",
    "Newest first.",
    liveList(signal, { route: "/sessions?roots=true&limit=50", draw: row, empty }),
  );
}

/** @param {Snapshot} session */
function row(session) {
  const { id, agent, children, tree_usage: usage, status, updated } = session;
  const helpers = children.length > 0 && `${children.length} sub-agent${children.length === 1 ? "" : "s"}`;
  const facts = [session.owner !== "operator" && session.owner, agent, helpers, spent(usage)]
    .filter(Boolean)
    .join(" · ");
  const about = h(
    "span",
    { class: "grow" },
    h("strong", { class: "line" }, titleOf(session)),
    h("small", { class: "line" }, facts),
  );
  return h(
    "li",
    {},
    h(
      "a",
      { class: "row", href: `#/sessions/${id}` },
      about,
      status !== "idle" && pill(status),
      h("small", {}, time(updated)),
    ),
  );
}
