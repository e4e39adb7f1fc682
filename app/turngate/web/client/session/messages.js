// The messages that a page shows, and how they are made from a page of GET /messages.

import { splitContent } from "../content.js";
import { parseJson } from "../json.js";

/** @import * as T from "../client.js" */
/** @import {Json} from "../json.js" */
/** @typedef {(advertised: string) => string} DeclaredName */

/** The gateway shows a model each of a session's tools with this prefix. @param {string} name */
export const withoutHostPrefix = (name) => name.replace(/^host__/, "");

/** @param {string} id @param {string | null} turnId @param {unknown} content @param {T.Message["status"]} status
 * @param {T.Message["origin"]} [origin] @returns {T.Message} */
export function userMessage(id, turnId, content, status, origin) {
  const parts = { ...splitContent(content), ...(origin && { origin }) };
  return { id, turnId, role: "user", status, ...parts, reasoning: "", toolCalls: [] };
}

/** @param {string} id @param {string} name @param {unknown} args @returns {T.ToolCall} */
export function newCall(id, name, args = null) {
  return { id, name, args, status: "running", result: "", images: [] };
}

/** @param {T.Message} message @param {string} id */
export function hasCall(message, id) {
  return message.toolCalls.some((call) => call.id === id);
}

/** @param {T.Message} message @param {string} id @param {Partial<T.ToolCall>} changes @returns {T.Message} */
export function withCall(message, id, changes) {
  const toolCalls = message.toolCalls.map((call) => (call.id === id ? { ...call, ...changes } : call));
  return { ...message, toolCalls };
}

/** What a turn's last message says of how the turn ended.
 * @param {Json} source a stored message, or the params of `turn/completed` @returns {Partial<T.Message>} */
export function endingOf({ stopReason = "completed", error = null, finishReason, finishDetail = null }) {
  return {
    ...(stopReason !== "completed" && { stopReason, error }),
    ...(finishReason && { finishReason, finishDetail }),
  };
}

/** Each tool message becomes part of its call. `orphans` are those whose calls are on an older page.
 * @param {Json[]} entries in OpenAI's chat form @param {DeclaredName} declaredName */
export function readStored(entries, declaredName) {
  /** @type {T.Message[]} */
  const messages = [];
  /** @type {Json[]} */
  const orphans = [];
  for (const entry of entries) {
    const ending = endingOf(entry);
    if (entry.role === "tool") {
      const index = messages.findLastIndex((message) => hasCall(message, entry.tool_call_id));
      const { text, ...attached } = splitContent(entry.content);
      const details = entry.details && { details: entry.details };
      const result = { status: entry.isError ? "error" : "done", result: text, ...attached, ...details };
      const caller = messages[index];
      if (caller) messages[index] = { ...withCall(caller, entry.tool_call_id, result), ...ending };
      else orphans.push(entry);
    } else if (entry.role === "user" || entry.role === "assistant") {
      const status = entry.partial ? "streaming" : "done";
      messages.push({
        ...userMessage(entry.id, entry.turnId, entry.content, status, entry.origin),
        role: entry.role,
        reasoning: entry.reasoning_content ?? "",
        toolCalls: (entry.tool_calls ?? []).map((/** @type {Json} */ call) =>
          newCall(call.id, declaredName(call.function.name), parseJson(call.function.arguments)),
        ),
        ...(entry.feedback && { feedback: entry.feedback }),
        ...ending,
      });
    }
  }
  return { messages, orphans };
}
