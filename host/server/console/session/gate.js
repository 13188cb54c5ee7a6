// What a gate did with a message, and on what evidence.

import { h, icon } from "../dom.js";
import { words } from "../format.js";
import { subject } from "./tool-call.js";

/** @import { GateDecision } from "api" */
/** @import { ToolCall } from "./tool-call.js" */

/** Null if there is nothing to tell. @param {GateDecision} decision @param {Map<string, ToolCall>} calls */
export function gateNote({ gate, status, removed, evidence }, calls) {
  if (status === "released" && evidence.length === 0) return null;
  const headline = {
    released: "checked this message's claims",
    replaced:
      removed.length > 0 ? `removed ${removed.length} claim${removed.length === 1 ? "" : "s"}` : "changed this message",
    unmet: "found a requirement unmet",
    sent_back: "sent the model back to work",
    escalated: "called in a stronger model",
  }[status];
  const reasons = removed.map(({ kind, reason }) =>
    h("li", {}, icon("cross"), h("span", {}, "Removed a claim about ", h("strong", {}, words(kind)), `: ${reason}`)),
  );
  const receipts = evidence.map((id) => h("li", { class: "receipt" }, icon("check"), receipt(id, calls.get(id))));
  return h(
    "details",
    { class: "gate", "data-tone": status, open: status !== "released" },
    h("summary", {}, icon("shield"), h("span", {}, "The ", h("strong", {}, gate), ` gate ${headline}`)),
    h("ul", {}, reasons, receipts),
  );
}

/** @param {string} id @param {ToolCall | undefined} call */
function receipt(id, call) {
  if (!call) return h("span", {}, `Evidence for what stayed: the earlier call ${id}`);
  const reveal = () => {
    call.element.open = true;
    call.element.querySelector("summary")?.focus();
  };
  return h(
    "span",
    { class: "line" },
    "Evidence for what stayed: ",
    h("button", { class: "link mono", click: reveal }, `${call.name} ${subject(call.given)}`),
  );
}
