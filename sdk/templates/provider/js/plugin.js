// Talks to Ollama's own chat API, which streams one JSON object a line.

/** @import { Message, Tool } from "tidewell:plugin/types@0.1.0" */
/** @import * as Guest from "tidewell:plugin/provider-guest@0.1.0" */
import { emit } from "tidewell:plugin/provider-host@0.1.0";
import { ProviderError, linesOf, postJson } from "./vendor/sdk/js/http.js";
import { manifest, textOf, toolCallsOf, toolResultsOf } from "./vendor/sdk/js/tidewell.js";

export const providerGuest = {
  /** @returns {Guest.Manifest} */
  describe: () =>
    manifest({
      name: "my-plugin",
      version: "0.1.0",
      description: "my-description",
      // The host adds the model's key to each request, if it has one. The plugin never sees it.
      capabilities: [{ tag: "bearer-credential" }],
    }),

  /**
   * @param {Guest.Request} request
   * @returns {Promise<Guest.StopReason>}
   */
  async complete(request) {
    const system = request.instructions ? [{ role: "system", content: request.instructions }] : [];
    const response = await postJson(`${request.baseUrl}/api/chat`, {
      model: request.model,
      messages: [...system, ...request.messages.map(encodeMessage)],
      tools: request.tools.map(encodeTool),
      options: parse(request.options),
    });

    let calls = 0;
    for await (const line of linesOf(response)) {
      const event = parse(line);
      if (!event) throw new ProviderError("invalid-response", "the reply is not JSON");
      if (event.error) throw new ProviderError("unavailable", String(event.error));
      emit([{ tag: "text", val: event.message?.content ?? "" }]);
      for (const { function: call } of event.message?.tool_calls ?? []) {
        // The host makes up an id for a call that has none.
        emit([
          { tag: "tool-call", val: { id: "", name: call.name } },
          { tag: "arguments", val: { call: calls++, text: JSON.stringify(call.arguments) } },
        ]);
      }
      if (event.done) {
        const [input, output] = [BigInt(event.prompt_eval_count ?? 0), BigInt(event.eval_count ?? 0)];
        emit([{ tag: "usage", val: { input, output, context: input + output, cacheRead: 0n, cacheCreation: 0n } }]);
        return { tag: event.done_reason === "length" ? "length" : "finished" };
      }
    }
    // A reply that was cut off must not pass for a whole one.
    throw new ProviderError("unavailable", "the reply broke off");
  },
};

/**
 * @param {Message} message
 * @returns {object}
 */
function encodeMessage(message) {
  const [result] = toolResultsOf(message);
  if (result) return { role: "tool", content: result.output };
  // Another model's tool arguments may be in history, and may not be JSON.
  const calls = toolCallsOf(message).map((call) => ({
    function: { name: call.name, arguments: parse(call.arguments) ?? {} },
  }));
  return { role: message.role, content: textOf(message), tool_calls: calls };
}

/**
 * @param {Tool} tool
 * @returns {object}
 */
function encodeTool({ name, description, parameters }) {
  return { type: "function", function: { name, description, parameters: parse(parameters) } };
}

/**
 * @param {string} text
 * @returns {any} Undefined if it is not JSON.
 */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
