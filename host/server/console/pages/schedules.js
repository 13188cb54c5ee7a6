import { change, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { time } from "../format.js";
import { code } from "../parts/code.js";
import { action, emptyState, liveList, page, pill, problem } from "../parts/page.js";

/** @import { Event, ScheduleStatus } from "api" */

const EXAMPLE = `[schedules.nightly]
agent = "default"
cron = "0 3 * * *"
prompt = "Run the tests, and say what broke."`;
const RECENT_EVENTS = 10;

/** @param {AbortSignal} signal */
export function schedulesPage(signal) {
  const empty = emptyState(
    "clock",
    "No schedules",
    "Add one to the config. It is taken up without a restart.",
    code(EXAMPLE),
  );
  return page(
    "Schedules",
    "Agents that run by the clock.",
    liveList(signal, { route: "/schedules", draw: card, empty, layout: "stack" }),
  );
}

/** @param {ScheduleStatus} schedule */
function card({ name, agent, timing, next_firing: next, run, last_seq: last }) {
  const history = h("ul", { class: "history" });
  get(path`/schedules/${name}/history?after=${Math.max(0, last - RECENT_EVENTS)}`).then(
    ({ data }) => fill(history, data.toReversed().map(entry)),
    (error) => history.replaceWith(problem(error)),
  );
  const about = h(
    "span",
    { class: "grow" },
    h("h2", {}, name),
    h("small", {}, `${agent} · ${timing}`, next && [" · next ", time(next)]),
  );
  const control = run
    ? h("a", { class: "button", href: `#/sessions/${run}` }, "Open the current run")
    : action("Run now", () => change("POST", path`/schedules/${name}/run`));
  return h(
    "li",
    { class: "card" },
    h("header", {}, about, control),
    last > 0 ? history : h("small", {}, "It has not fired yet."),
  );
}

/** @param {Event} event */
function entry(event) {
  if (event.type !== "schedule.finished" && event.type !== "schedule.skipped") return null;
  const [status, text] =
    event.type === "schedule.skipped"
      ? ["skipped", "The run before had not ended."]
      : [event.status, event.answer || event.error?.message || "No answer."];
  return h(
    "li",
    {},
    pill(status),
    h("a", { class: "line grow", href: `#/sessions/${event.run}` }, text),
    event.time && h("small", {}, time(event.time)),
  );
}
