// A harness for writing: the model drafts and criticises out of sight, and only its second draft is shown.

/** @import { Message } from "tidewell:plugin/types@0.1.0" */
import { callModel } from "tidewell:plugin/harness-host@0.1.0";
import { manifest, textOf, userMessage } from "./vendor/sdk/js/tidewell.js";

/**
 * @param {Message[]} messages They follow the session's history, for this call only.
 * @param {boolean} hidden
 * @returns {string}
 */
function ask(messages, hidden) {
  return textOf(callModel({ history: true, messages, tools: [], hidden }).message);
}

/** @type {typeof import("tidewell:plugin/harness-guest@0.1.0")} */
export const harnessGuest = {
  describe: () => manifest({ name: "second-draft", version: "0.1.0", description: "Drafts, criticises and rewrites" }),

  runTurn() {
    const draft = `A draft of the reply:\n${ask([], true)}`;
    const faults = ask([userMessage(`${draft}\n\nList its faults.`)], true);
    console.log(`The faults: ${faults}`);
    ask([userMessage(`${draft}\n\nIts faults:\n${faults}\n\nWrite the final reply, and nothing else.`)], false);
  },

  shutdown() {},
};
