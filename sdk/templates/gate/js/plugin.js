// Blanks whatever looks like an API key, before anyone sees the message.

import * as host from "tidewell:plugin/gate-host@0.1.0";
import { manifest, verdict } from "./vendor/sdk/js/tidewell.js";

const settingsSchema = {
  additionalProperties: false,
  properties: { prefixes: { type: "array", items: { type: "string" } } },
};
// A shorter word, such as `sk-learn`, is no key.
const LONG_WORD = /[\w-]{20,}/g;

/** @type {typeof import("tidewell:plugin/gate-guest@0.1.0")} */
export const gateGuest = {
  describe: () => manifest({ name: "my-plugin", version: "0.1.0", description: "my-description", settingsSchema }),

  // Only a gate that declares the `screening` capability is shown the text as it arrives.
  screen: () => ({ tag: "hold", val: 0 }),

  judge(draft) {
    /** @type {{prefixes?: string[]}} */
    const { prefixes = ["sk-", "ghp_", "AKIA"] } = JSON.parse(host.settings());
    const text = draft.text.replace(LONG_WORD, (word) =>
      prefixes.some((prefix) => word.startsWith(prefix)) ? "[redacted]" : word,
    );
    if (text === draft.text) return verdict();
    // Clients see the reason, so it must not repeat what was removed.
    const removed = [{ kind: "secret", reason: "it looked like a key" }];
    return verdict({ replacement: text, removed });
  },
};
