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

/**
 * A gate's verdict. With no fields, it releases the draft.
 * @param {{replacement?: string, removed?: {kind: string, reason: string}[], evidence?: string[], repair?: string}} [fields]
 * @returns {{replacement?: string, removed: {kind: string, reason: string}[], evidence: string[], next: {tag: "accept"} | {tag: "repair", val: string}}}
 */
export function verdict({ replacement, removed = [], evidence = [], repair } = {}) {
  return { replacement, removed, evidence, next: repair ? { tag: "repair", val: repair } : { tag: "accept" } };
}

/**
 * The length in bytes of UTF-8, which is what `screen` counts in.
 * @param {string} text
 * @returns {number}
 */
export function byteLength(text) {
  return new TextEncoder().encode(text).length;
}
