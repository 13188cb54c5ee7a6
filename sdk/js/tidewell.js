// Helpers for Tidewell plugins. The `tidewell:plugin/…` modules hold the contract itself, generated from the WIT.

/** @import { Capability, Manifest, Message, ToolCall, ToolResult } from "tidewell:plugin/types@0.1.0" */

/**
 * What `describe` returns. The engine looks for variables and files on its own, and is told that there are none.
 * @param {{name: string, version: string, description: string, settingsSchema?: object, capabilities?: Capability[]}} about
 * @returns {Manifest}
 */
export function manifest({ settingsSchema, capabilities = [], ...about }) {
  return {
    ...about,
    settingsSchema: settingsSchema && JSON.stringify(settingsSchema),
    capabilities: [{ tag: "empty-environment" }, ...capabilities],
  };
}

/**
 * A message from the user that holds only `text`.
 * @param {string} text
 * @returns {Message}
 */
export function userMessage(text) {
  return { role: "user", blocks: [{ content: { tag: "text", val: text } }] };
}

/**
 * The text blocks, joined.
 * @param {Message} message
 * @returns {string}
 */
export function textOf(message) {
  return message.blocks.map(({ content }) => (content.tag === "text" ? content.val : "")).join("");
}

/**
 * @param {Message} message
 * @returns {ToolCall[]}
 */
export function toolCallsOf(message) {
  return message.blocks.flatMap(({ content }) => (content.tag === "tool-call" ? [content.val] : []));
}

/**
 * @param {Message} message
 * @returns {ToolResult[]}
 */
export function toolResultsOf(message) {
  return message.blocks.flatMap(({ content }) => (content.tag === "tool-result" ? [content.val] : []));
}
