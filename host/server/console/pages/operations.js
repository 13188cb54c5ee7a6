import { change, path } from "../api.js";
import { fill, h } from "../dom.js";
import { time } from "../format.js";
import { action, emptyState, liveList, page, pill } from "../parts/page.js";

/** @import { Operation, OperationStatus } from "api" */

/** @type {[OperationStatus, string, string][]} */
const STATES = [
  ["prepared", "Waiting", "Deadlines, timers and retries wait here until they are due."],
  ["leased", "Running", "Turns and jobs are listed here while they run."],
  ["held", "Held", "Work from a backup waits here until its session is resumed."],
  ["failed", "Set aside", "Work that fails ten times is kept here, for you to retry."],
  ["completed", "Done", "Finished deadlines, jobs and notices are kept here."],
];
const WORK = new Map([
  ["run_turn", "Run a turn"],
  ["follow_up", "Send a follow-up"],
  ["stop_waiting", "Go on without an answer"],
  ["expire", "Close at its deadline"],
  ["job", "Run a background command"],
  ["fire", "Fire a schedule"],
  ["wake", "Tell a parent about its sub-agent"],
  ["deliver", "Deliver to a webhook"],
]);

/** @param {AbortSignal} signal */
export function operationsPage(signal) {
  const body = h("div");
  let shown = new AbortController();
  const show = (/** @type {number} */ chosen) => {
    const [status, label, advice] = STATES[chosen];
    shown.abort();
    shown = new AbortController();
    tabs.forEach((tab, at) => (tab.ariaPressed = String(at === chosen)));
    const empty = emptyState("layers", `Nothing is ${label.toLowerCase()}`, advice);
    fill(
      body,
      liveList(AbortSignal.any([signal, shown.signal]), {
        route: `/operations?status=${status}&limit=50`,
        draw: row,
        empty,
      }),
    );
  };
  const tabs = STATES.map(([, label], at) => h("button", { click: () => show(at) }, label));
  show(0);
  return page("Operations", "Work that happens even if the server restarts.", h("div", { class: "tabs" }, tabs), body);
}

/** @param {Operation} operation */
function row({ id, session, work, status, due, attempts, error }) {
  const [kind] = Object.keys(work);
  const link = h("a", { href: kind === "fire" ? "#/schedules" : `#/sessions/${session}` }, WORK.get(kind) ?? kind);
  return h(
    "li",
    { class: "row" },
    h(
      "span",
      { class: "grow" },
      h("strong", {}, link),
      h("small", { class: "line mono" }, id),
      error && h("small", { class: "fault" }, error),
    ),
    attempts > 0 && pill("failed", `${attempts} failed`),
    status === "prepared" && h("small", {}, "due ", time(due)),
    error && status !== "leased" && action("Retry now", () => change("POST", path`/operations/${id}/retry`)),
  );
}
