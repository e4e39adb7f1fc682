/** Turngate for the AI SDK's `useChat`. It needs the packages `ai` and `@ai-sdk/react`. */

import type { Chat } from "@ai-sdk/react";
import type { ChatInit, UIMessage } from "ai";
import type { ConnectOptions, Tool } from "./client.js";

/** Create or open a session, load its messages, and resolve to the argument for `useChat`. */
export function chatOptions(
  options?: ChatOptions,
): Promise<{ chat: Chat<UIMessage>; resume: true; sessionId: string }>;

export interface ChatOptions
  extends Omit<ConnectOptions, "tools" | "webmcp">, Pick<ChatInit<UIMessage>, "onError" | "onFinish"> {
  /** A tool with no `run` waits for `addToolOutput`. */
  tools?: Record<string, ChatToolFunction | (Omit<Tool, "run"> & { run?: ChatToolFunction })>;
  /** Text for the model alone. It is asked for before each request. */
  context?: () => string | Promise<string>;
}

/** It returns what a tool of `connect` returns. The signal aborts on `stop()`. */
export type ChatToolFunction = (args: any, context: { signal: AbortSignal }) => unknown;
