// A tool loop that notices when the model goes round in circles.
//
// Write it as plain blocking code: the host carries a turn across approvals and restarts. A host call that fails
// throws, with the failure as its `payload`; let it pass, and the turn fails with its code.

import * as host from "tidewell:plugin/harness-host@0.1.0";
import { manifest, toolCallsOf } from "./vendor/sdk/js/tidewell.js";

const settingsSchema = { additionalProperties: false, properties: { max_repeats: { type: "integer", minimum: 1 } } };

/** @type {typeof import("tidewell:plugin/harness-guest@0.1.0")} */
export const harnessGuest = {
  describe: () => manifest({ name: "my-plugin", version: "0.1.0", description: "my-description", settingsSchema }),

  runTurn(turn) {
    /** @type {{max_repeats?: number}} */
    const { max_repeats: maxRepeats = 3 } = JSON.parse(turn.settings);
    let [last, repeats] = ["", 0];
    for (;;) {
      const calls = toolCallsOf(host.callModel({ history: true, messages: [], hidden: false }).message);
      const work = JSON.stringify(calls.map((call) => [call.name, call.arguments]));
      [last, repeats] = [work, work === last ? repeats + 1 : 1];
      if (calls.length > 0) {
        if (repeats > maxRepeats) {
          return host.emit(`I stopped, because I kept calling ${calls[0].name} in the same way.`);
        }
        host.callTools(calls);
      }
      if (host.takeSteering(0n).length === 0 && calls.length === 0) return;
    }
  },

  shutdown() {},
};
