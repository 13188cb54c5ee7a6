// A session's page: its conversation or its timeline, beside its sub-agents.

import { ApiError, change, coalesced, path, request } from "../api.js";
import { fill, h, icon, showEach } from "../dom.js";
import { spent, titleOf } from "../format.js";
import { elicitationCard, elicitationKey } from "../parts/elicitation.js";
import { action, emptyState, pill, problem } from "../parts/page.js";
import { Composer } from "./composer.js";
import { Feed } from "./feed.js";
import { showTimeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { Tree } from "./tree.js";

/** @import { Snapshot } from "api" */
/** @typedef {{element: HTMLElement, viewer: Omit<import("./feed.js").Viewer, "failed">}} Tab */

/** @param {string} id @param {string | undefined} turn Shows the timeline. @param {AbortSignal} signal */
export function sessionPage(id, turn, signal) {
  const [title, facts, state] = [
    h("h1", { class: "line", tabindex: -1 }, "Session"),
    h("small", { class: "line" }),
    h("span"),
  ];
  const [tree, fault] = [new Tree(), h("div", { class: "column" })];
  const tab = turn ? timeline(() => feed, turn) : conversation(() => feed, id, signal);
  const body = h(
    "div",
    { class: "session-body" },
    h("div", { class: "session-main" }, fault, tab.element),
    tree.element,
  );
  const link = (/** @type {string} */ label, /** @type {string} */ end) =>
    h("a", { href: `#/sessions/${id}${end}`, "aria-current": Boolean(end) === Boolean(turn) && "page" }, label);
  const tabs = h(
    "nav",
    { class: "tabs", "aria-label": "Views" },
    link("Conversation", ""),
    link("Timeline", "/timeline"),
  );
  const element = h(
    "div",
    { class: "session" },
    h(
      "header",
      {},
      h("div", { class: "grow" }, h("div", { class: "titled" }, title, state), facts),
      tabs,
      commands(id),
    ),
    body,
  );

  /** @type {Snapshot} */
  let latest;
  const showTree = coalesced(() => tree.show(latest).catch(() => {}));
  const snapshot = (/** @type {Snapshot} */ session) => {
    latest = session;
    fault.replaceChildren();
    title.textContent = titleOf(session);
    facts.textContent = [session.agent, spent(session.tree_usage), session.cwd].filter(Boolean).join(" · ");
    facts.title = `Workspace: ${session.workspace}`;
    fill(state, pill(session.status));
    tab.viewer.snapshot(session);
    showTree();
  };
  const failed = (/** @type {Error} */ error) => {
    const back = h("a", { class: "button", href: "#/sessions" }, "See all sessions");
    if (error instanceof ApiError && error.status === 404) {
      if (body.isConnected)
        fill(element, emptyState("search", "There is no such session", "It may have been deleted.", back));
    } else if (!latest || !(error instanceof ApiError && error.status === 0)) fill(fault, problem(error));
  };
  /** @type {Feed} */
  const feed = new Feed(id, { ...tab.viewer, snapshot, failed }, signal);
  return element;
}

/** @param {string} id */
function commands(id) {
  const fork = async () => (location.hash = `#/sessions/${(await change("POST", path`/sessions/${id}/fork`)).id}`);
  const save = async () => {
    const href = URL.createObjectURL(await (await request("GET", path`/sessions/${id}/export`)).blob());
    h("a", { href, download: `${id}.md` }).click();
    URL.revokeObjectURL(href);
  };
  const remove = async () => {
    if (!confirm("Delete this session and its sub-agents? That cannot be undone.")) return;
    await change("DELETE", path`/sessions/${id}`);
    location.hash = "#/sessions";
  };
  /** @type {[import("../dom.js").Icon, string, () => Promise<unknown>][]} */
  const all = [
    ["fork", "Fork", fork],
    ["download", "Export as Markdown", save],
    ["trash", "Delete", remove],
  ];
  return h(
    "div",
    { class: "commands" },
    all.map(([picture, label, work]) =>
      action([icon(picture)], work, { class: "ghost", title: label, "aria-label": label }),
    ),
  );
}

/** @param {() => Feed} feed @param {string} id @param {AbortSignal} signal @returns {Tab} */
function conversation(feed, id, signal) {
  const [transcript, asks] = [new Transcript(id), h("ul", { class: "stack" })];
  const working = h("p", { class: "working", hidden: true }, "Working");
  const blank = emptyState("chat", "No messages yet", "Write the first one below.");
  blank.hidden = true;
  const loadEarlier = async () => {
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    await feed().loadEarlier();
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  };
  const earlier = action("Show earlier messages", loadEarlier, { class: "more", hidden: true });
  const content = h("div", { class: "column" }, earlier, blank, transcript.element, asks, working);
  const scroller = h("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": "Messages" }, content);

  // It follows the end until the reader scrolls up, and again once they are back there.
  let [isFollowing, lastTop] = [true, 0];
  const follow = () => isFollowing && (scroller.scrollTop = scroller.scrollHeight);
  scroller.addEventListener("scroll", () => {
    isFollowing =
      scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24 ||
      (isFollowing && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  });
  const resizes = new ResizeObserver(follow);
  for (const watched of [content, scroller]) resizes.observe(watched);
  const composer = new Composer(id, () => ((isFollowing = true), follow()), signal);

  /** @type {Tab["viewer"]} */
  const viewer = {
    event: (event) => transcript.add(event),
    events(all) {
      transcript.showAll(all);
      earlier.hidden = !feed().hasEarlier;
    },
    snapshot(session) {
      showEach(asks, session.elicitations ?? [], (open) => elicitationCard(open, id), elicitationKey);
      composer.show(session, session.last_seq === feed().cursor ? [...transcript.waiting.values()] : []);
      working.hidden = session.status !== "running";
      blank.hidden = session.last_seq > 0;
    },
  };
  return { element: h("div", { class: "conversation" }, scroller, composer.element), viewer };
}

/** @param {() => Feed} feed @param {string} turn @returns {Tab} */
function timeline(feed, turn) {
  const content = h("div", { class: "column wide" }, h("p", { class: "loading" }, "Loading…"));
  let shown = -1;
  const draw = coalesced(async () => {
    if (shown === feed().cursor) return;
    shown = feed().cursor;
    await showTimeline(content, feed(), turn).catch((error) => ((shown = -1), fill(content, problem(error))));
  });
  return { element: h("div", { class: "scroller" }, content), viewer: { event() {}, events() {}, snapshot: draw } };
}
