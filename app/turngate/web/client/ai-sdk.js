// A session as the AI SDK's `Chat`. ai-sdk.d.ts documents what it exports.

import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { resultContent } from "./content.js";
import { ignoring, isKind, TurngateError } from "./errors.js";
import { parseJson } from "./json.js";
import { openOrCreate } from "./session/remember.js";
import { declarations } from "./tools/declarations.js";
import { errorText } from "./tools/results.js";
import { pause } from "./transport/backoff.js";
import { Http, sessionPath } from "./transport/http.js";

/** @import {ChatOnFinishCallback, UIMessage} from "ai" */
/** @import * as T from "./ai-sdk.js" */

const MAX_HISTORY_PAGES = 16;
const MAX_POSTED_MESSAGES = 256;
const MAX_RECONNECTS = 8;

/** @type {typeof T.chatOptions} */
export async function chatOptions({ url, token, sessionId, remember, ...options } = {}) {
  const { tools = {}, context, onError, onFinish, ...newSession } = options;
  const http = new Http({ url, token });
  const declared = byName(tools);
  const open = async (/** @type {string} */ id) => {
    const path = sessionPath(id);
    const settings = { tools, declared, context, onError, onFinish };
    const { chat } = new SessionChat(http, path, await history(http, path), settings);
    return { chat, resume: /** @type {const} */ (true), sessionId: id };
  };
  return openOrCreate(
    { sessionId, remember },
    open,
    async (key) => (await http.request("POST", "v1/sessions", newSession, key)).id,
  );
}

class SessionChat {
  #http;
  #path;
  #tools;
  /** Aborts when the turn is stopped, for the tools that it is running. */
  #turn = new AbortController();
  /** @type {Promise<unknown>} Resolves once the gateway has accepted the last request, and to false if it has not. */
  #accepted = Promise.resolve(false);
  /** @type {Promise<unknown>} A request waits for this, so that a Stop cannot hit the turn after it. */
  #stopping = Promise.resolve();
  #reconnects = 0;

  /** @param {Http} http @param {string} path @param {UIMessage[]} messages
   * @param {Pick<T.ChatOptions, "tools" | "context" | "onError" | "onFinish"> & {declared: object}} settings */
  constructor(http, path, messages, { tools = {}, declared, context, onError, onFinish }) {
    this.#http = http;
    this.#path = path;
    this.#tools = tools;
    this.chat = new Chat({
      messages,
      transport: new DefaultChatTransport({
        api: new URL(`${path}/chat`, http.base).href,
        fetch: (address, init) => this.#fetch(String(address), init ?? {}),
        prepareSendMessagesRequest: async ({ messages, trigger, body }) => ({
          body: { tools: declared, context: await context?.(), ...body, trigger, messages: toPost(messages) },
        }),
      }),
      sendAutomaticallyWhen: (chat) =>
        !this.#turn.signal.aborted &&
        (lastAssistantMessageIsCompleteWithToolCalls(chat) ||
          lastAssistantMessageIsCompleteWithApprovalResponses(chat)),
      // The SDK reads no further until this returns, and `addToolOutput` waits for that.
      onToolCall: ({ toolCall }) => void this.#run(toolCall),
      onError,
      onFinish: (ending) => {
        this.#reconnect(ending).catch(() => {}); // The chat still shows the error.
        onFinish?.(ending);
      },
    });
    const disconnect = this.chat.stop;
    this.chat.stop = async () => {
      this.#turn.abort();
      this.#stopping = this.#interrupt().catch((error) => onError?.(error));
      await Promise.all([disconnect(), this.#stopping]);
    };
  }

  /** A request that is aborted on its way is still followed to its reply, since it may start a turn.
   * @param {string} address @param {RequestInit} init @returns {Promise<Response>} */
  async #fetch(address, { signal, ...init }) {
    await this.#stopping;
    const { value } = await this.#http.token();
    // React's strict mode aborts a first resume at once. It must not be handed a call.
    signal?.throwIfAborted();
    if (this.#turn.signal.aborted) this.#turn = new AbortController();
    const connection = new AbortController();
    const reply = this.#send(address, { ...init, signal: connection.signal }, value);
    this.#accepted = reply.then(Boolean, () => false);
    return new Promise((resolve, reject) => {
      signal?.addEventListener("abort", () => {
        reject(signal.reason);
        void reply.then(() => connection.abort(), Boolean);
      });
      reply.then(resolve, reject);
    });
  }

  /** @param {string} address @param {RequestInit} init @param {string} token @returns {Promise<Response>} */
  async #send(address, init, token, mayRenew = this.#http.canRenew) {
    const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(address, { ...init, headers });
    if (response.ok) return response;
    if (response.status === 401 && mayRenew)
      return this.#send(address, init, (await this.#http.token(token)).value, false);
    const problem = parseJson(await response.text());
    if (problem?.kind) throw new TurngateError(problem.kind, problem.detail, problem.retryable);
    throw new TurngateError("unavailable", `${this.#http.base} answered HTTP ${response.status}`, true);
  }

  /** @param {{toolName: string, toolCallId: string, input: unknown}} call */
  async #run({ toolName: tool, toolCallId, input }) {
    const { signal } = this.#turn;
    const given = Object.hasOwn(this.#tools, tool) ? this.#tools[tool] : missingTool;
    const run = typeof given === "function" ? given : given?.run;
    if (!run) return;
    try {
      const output = await outputOf(await run(input, { signal }));
      if (!signal.aborted) await this.chat.addToolOutput({ tool, toolCallId, output });
    } catch (error) {
      const failure = { state: /** @type {const} */ ("output-error"), errorText: errorText(error) };
      if (!signal.aborted) await this.chat.addToolOutput({ tool, toolCallId, ...failure });
    }
  }

  /** Stop the turn, and then show its answer as the model will remember it. */
  async #interrupt() {
    const last = this.chat.lastMessage;
    const turnId = last?.role === "assistant" ? last.id : undefined;
    if (!turnId && !(this.chat.status === "submitted" && (await this.#accepted))) return;
    const interrupting = this.#http.request("POST", `${this.#path}/interrupt`, { turnId });
    await interrupting.catch(ignoring("not_found", "no_active_turn"));
    const stored = (await this.#http.request("GET", `${this.#path}/chat?limit=1`)).messages.at(-1);
    this.chat.messages = this.chat.messages.map((each) =>
      each.id === turnId && stored?.id === turnId ? stored : each,
    );
  }

  /** Go on after a response broke off. Posting the same messages again starts no second turn.
   * @param {Parameters<ChatOnFinishCallback<UIMessage>>[0]} ending */
  async #reconnect({ isError, isDisconnect, message }) {
    const { chat } = this;
    const { error, messages } = chat;
    if (!isError) this.#reconnects = 0;
    if (!isError || this.#reconnects >= MAX_RECONNECTS) return;
    const isRefusal = error instanceof TurngateError;
    if (isRefusal && !isKind(error, "unavailable")) return;
    await pause(++this.#reconnects);
    const inStream = !isDisconnect && !isRefusal;
    const turn =
      inStream && (await this.#http.request("GET", `${this.#path}/turns/${message.id}`).catch(() => null));
    if (turn?.stopReason === "error") this.#reconnects = 0;
    if (turn?.stopReason === "error" || chat.messages !== messages || this.#turn.signal.aborted) return;
    // After an error in the stream, the text shown so far may be wrong, and only a replay replaces it.
    await (turn ? chat.resumeStream() : chat.sendMessage());
  }
}

/** @param {Http} http @param {string} path @returns {Promise<UIMessage[]>} */
async function history(http, path) {
  const pages = [await http.request("GET", `${path}/chat`)];
  while (pages[0].nextCursor && pages.length < MAX_HISTORY_PAGES)
    pages.unshift(await http.request("GET", `${path}/chat?before=${pages[0].nextCursor}`));
  return pages.flatMap((page) => page.messages);
}

/** The gateway reads only the ids of the messages before the last answer. @param {UIMessage[]} messages */
function toPost(messages) {
  const lastAnswer = messages.findLastIndex(({ role }) => role === "assistant");
  return messages
    .map((message, index) =>
      index < lastAnswer ? { id: message.id, role: message.role, parts: [] } : message,
    )
    .slice(-MAX_POSTED_MESSAGES);
}

/** @param {NonNullable<T.ChatOptions["tools"]>} tools */
function byName(tools) {
  const runnable = Object.entries(tools).map(([name, tool]) => [
    name,
    typeof tool === "function" ? tool : { ...tool, run: tool?.run ?? missingTool },
  ]);
  return Object.fromEntries(
    declarations(Object.fromEntries(runnable)).map(({ name, ...rest }) => [name, rest]),
  );
}

function missingTool() {
  throw new Error("this page does not have that tool");
}

/** @param {unknown} result */
async function outputOf(result) {
  const content = await resultContent(result);
  if (typeof content === "string")
    return typeof result === "string" ? result : (parseJson(content) ?? content);
  return content.map((part) => {
    if (part.type === "text") return part;
    const url = part.type === "file" ? String(part.file.file_data) : part.image_url.url;
    const filename = part.type === "file" ? part.file.filename : undefined;
    return { type: "file", mediaType: url.slice("data:".length, url.indexOf(";")), filename, url };
  });
}
