import { h } from "../dom.js";
import { emptyState, liveList, page, pill, problem } from "../parts/page.js";

/** @import { Plugins, PluginStatus } from "api" */

/** @param {AbortSignal} signal */
export function pluginsPage(signal) {
  const empty = emptyState("plug", "No plugin is in use", "A plugin is loaded when the config names it.");
  const note = (/** @type {Plugins} */ { error }) =>
    error && problem(`A change was not taken up, so the old config still serves: ${error}`);
  const purpose = "Each runs in a sandbox, with no files, variables or keys. This is all that it may do.";
  return page("Plugins", purpose, liveList(signal, { route: "/plugins", draw: card, empty, note, layout: "tiles" }));
}

/** @param {PluginStatus} plugin */
function card({ name, kind, version, sha256, agents, grant }) {
  const models = kind === "harness" ? ["Its agent's", ...grant.models] : grant.models;
  const facts = [
    ["Network", grant.origins.join(", ") || "None"],
    grant.credential ? ["Key", "Added by the host, unseen"] : ["Model calls", models.join(", ") || "None"],
    ["Memory", `${Math.round(grant.memory_bytes / 2 ** 20)} MiB`],
    ["Used by", agents.join(", ") || "No agent"],
  ];
  return h(
    "li",
    { class: "card" },
    h("header", {}, h("h2", { class: "grow" }, name, " ", h("small", {}, version)), pill("accent", kind)),
    h(
      "dl",
      {},
      facts.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
      h("dt", {}, "SHA-256"),
      h("dd", { class: "mono line", title: sha256 }, sha256),
    ),
  );
}
