// The tree of sub-agents that a session is part of.

import { get, path } from "../api.js";
import { h, showEach } from "../dom.js";
import { spent, titleOf } from "../format.js";
import { statusDot } from "../parts/shell.js";

/** @import { Snapshot } from "api" */
/** @typedef {{id: string, depth: number, title: string, facts: string, status: Snapshot["status"]}} Branch */

/** Past this many, a sub-agent is shown only as its parent knows it. */
const MAX_READ = 40;

export class Tree {
  #list = h("ul");
  element = h(
    "nav",
    { class: "tree", "aria-label": "Sub-agents", hidden: true },
    h("h2", {}, "Sub-agents"),
    this.#list,
  );
  /** Those at rest, each with what its parent said of it when it was read. @type {Map<string, {stamp: string, session: Snapshot}>} */
  #known = new Map();

  /** @param {Snapshot} current */
  async show(current) {
    this.element.hidden = !current.parent && current.children.length === 0;
    if (this.element.hidden) return;
    let root = current;
    while (root.parent) root = await get(path`/sessions/${root.parent}`);
    let reads = 0;
    /** @param {Snapshot} session @param {number} depth @returns {Promise<Branch[]>} */
    const branches = async (session, depth) => {
      const below = session.children
        .toSorted((a, b) => a.id.localeCompare(b.id))
        .map(async ({ id, agent, title, busy }) => {
          const read =
            id === current.id
              ? current
              : ++reads <= MAX_READ && (await this.#read(id, JSON.stringify([busy, session.tree_usage])));
          /** @type {Branch} */
          const sketch = { id, depth: depth + 1, title, facts: agent, status: busy ? "running" : "idle" };
          return read ? branches(read, depth + 1) : [sketch];
        });
      const facts = [session.agent, spent(session.usage)].filter(Boolean).join(" · ");
      return [
        { id: session.id, depth, title: titleOf(session), facts, status: session.status },
        ...(await Promise.all(below)).flat(),
      ];
    };
    showEach(this.#list, await branches(root, 0), (branch) => row(branch, branch.id === current.id));
  }

  /** @param {string} id @param {string} stamp @returns {Promise<Snapshot>} */
  async #read(id, stamp) {
    const known = this.#known.get(id);
    if (known?.stamp === stamp) return known.session;
    const session = await get(path`/sessions/${id}`);
    if (session.status === "idle" && session.children.length === 0) this.#known.set(id, { stamp, session });
    return session;
  }
}

/** @param {Branch} branch @param {boolean} isCurrent */
function row(branch, isCurrent) {
  const about = h(
    "span",
    { class: "grow" },
    h("span", { class: "line" }, branch.title),
    h("small", { class: "line" }, branch.facts),
  );
  return h(
    "li",
    { "--depth": branch.depth },
    h("a", { href: `#/sessions/${branch.id}`, "aria-current": isCurrent && "page" }, statusDot(branch), about),
  );
}
