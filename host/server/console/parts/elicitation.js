// A card for something that waits, with the means to answer it.

import { change, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { time, titleOf, verbatim } from "../format.js";
import { drafted, forgetFrom } from "../memory.js";
import { code, diff } from "./code.js";
import { field } from "./form.js";
import { pill, problem } from "./page.js";

/** @import { Answer, Elicitation, Snapshot } from "api" */
/** @typedef {(answer: () => Answer) => Promise<void>} Respond */

const KINDS = { approval: "Approval", question: "Question", form: "Form", tool: "Tool result" };

/** A stop lifts a question's deadline, and nothing else about it changes. @param {Elicitation} open */
export const elicitationKey = (open) => `${open.id} ${open.deadline}`;

/** @param {Elicitation} open @param {string} [shownIn] The session whose page it is on. */
export function elicitationCard(open, shownIn) {
  const [fault, source] = [h("div"), h("span", { class: "line source" })];
  const form = h("form", { submit: (event) => event.preventDefault() });
  const deadline = open.deadline && h("span", { class: "deadline" }, "Expires ", time(open.deadline));
  const card = h(
    "li",
    { class: "card ask", "data-kind": open.kind },
    h("header", {}, pill("waiting", KINDS[open.kind]), source, deadline),
    form,
    fault,
  );

  /** @type {Respond} */
  const respond = async (answer) => {
    if (card.ariaBusy) return;
    card.ariaBusy = "true";
    try {
      await change("POST", path`/sessions/${open.session}/elicitations/${open.id}`, answer());
      forgetFrom(`draft:${open.id}/`);
    } catch (error) {
      fill(fault, problem(error));
      card.ariaBusy = null;
    }
  };
  fill(form, { approval, question, form: filledIn, tool: toolResult }[open.kind](open, respond, form));
  if (open.session !== shownIn) {
    const name = (/** @type {Snapshot} */ it) => `${it.parent ? "Sub-agent " : ""}${it.agent} · ${titleOf(it)}`;
    const link = h("a", { href: `#/sessions/${open.session}` }, "Open its session");
    source.append(link);
    get(path`/sessions/${open.session}`).then(
      (session) => fill(link, name(session)),
      () => {},
    );
  }
  return card;
}

/**
 * The second half of a double click could land on the card that takes this one's place.
 * @param {string} label @param {() => void} press @param {string} [style]
 */
const button = (label, press, style) =>
  h("button", { type: "button", class: style, click: (event) => event.detail < 2 && press() }, label);

/** @param {Elicitation} open @param {Respond} respond @param {HTMLFormElement} form */
function approval({ id, message, tool, diff: changes }, respond, form) {
  const { command, background } = /** @type {{command?: string, background?: boolean}} */ (tool?.arguments ?? {});
  const isCommand = tool?.name === "exec";
  const isRemote = tool?.name.includes("__");
  const heading = isCommand
    ? `Run this command${background ? " in the background" : ""}?`
    : isRemote
      ? `Call ${tool?.name}?`
      : message;
  const instead = drafted(
    `${id}/instead`,
    h("input", { placeholder: "Or say what to do instead", "aria-label": "What to do instead" }),
  );
  const deny = () => respond(() => ({ action: "decline", message: instead.value.trim() || undefined }));
  form.addEventListener("submit", () => instead.value.trim() && deny());
  return [
    h("h3", {}, verbatim(heading)),
    changes ? diff(changes) : code(isCommand ? command : tool?.arguments),
    changes && h("details", { class: "quiet" }, h("summary", {}, "The call's arguments"), code(tool?.arguments)),
    h(
      "div",
      { class: "actions" },
      button("Allow", () => respond(() => ({ action: "accept" })), "primary"),
      button(`Allow ${tool?.name} in this session`, () =>
        respond(() => ({ action: "accept", content: { scope: "session" } })),
      ),
      button("Deny", deny, "danger"),
      instead,
    ),
  ];
}

/** @param {Elicitation} open @param {Respond} respond @param {HTMLFormElement} form */
function question({ id, message, options = [] }, respond, form) {
  const give = (/** @type {string} */ answer) => respond(() => ({ action: "accept", content: { answer } }));
  const placeholder = options.length > 0 ? "Or write your own answer" : "Write your answer";
  const own = drafted(`${id}/answer`, h("input", { placeholder, required: true, "aria-label": "Your answer" }));
  form.addEventListener("submit", () => give(own.value));
  return [
    h("h3", {}, message),
    options.length > 0 &&
      h(
        "div",
        { class: "actions" },
        options.map((option) => button(option, () => give(option), "option")),
      ),
    h(
      "div",
      { class: "actions" },
      own,
      h("button", { class: "primary" }, "Answer"),
      button("Skip", () => respond(() => ({ action: "decline" }))),
    ),
  ];
}

/** @param {Elicitation} open @param {Respond} respond @param {HTMLFormElement} form */
function filledIn({ id, message, schema }, respond, form) {
  const fields = field(schema ?? { type: "string" }, `${id}/`, { isRequired: Boolean(schema) });
  form.addEventListener("submit", () => respond(() => ({ action: "accept", content: fields.read() })));
  const decline = button("Decline", () => respond(() => ({ action: "decline" })));
  return [
    h("h3", {}, message),
    fields.element,
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Submit"), decline),
  ];
}

/** @param {Elicitation} open @param {Respond} respond @param {HTMLFormElement} form */
function toolResult(open, respond, form) {
  const [heading, ...rest] = filledIn({ ...open, schema: { type: "string", title: "Result" } }, respond, form);
  return [heading, code(open.tool?.arguments), ...rest];
}
