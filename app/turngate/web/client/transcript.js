// The fold of stored messages and live events into a message list.

import { splitContent } from "./content.js";
import { randomKey } from "./http.js";
import { parseJson } from "./json.js";

/** @import * as T from "./client.js" */
/** @import {Json} from "./json.js" */

// The gateway's own words for these, so that a reload changes nothing.
const NOT_RUN = failure("the turn ended before this tool call was run.");
const MAY_HAVE_RUN = failure(
  "The outcome of this tool call is unknown: a client took it and gave no result. " +
    "It may have run. Do not repeat it without checking.",
);

/** Messages are never changed in place, so a renderer can skip those that are identical. */
export class Transcript {
  /** @type {T.Message[]} Turns that have started. */
  #said = [];
  /** @type {T.Message[]} Inputs that are queued or being sent, which stay at the end. */
  #waiting = [];
  /** @type {{seq: number, message: T.Message}[]} Each version of the round being written, for a rewind. */
  #round = [];
  /** @type {Json[]} Results that open the oldest page loaded, and whose calls are on the page before. */
  #orphans = [];
  /** @type {Map<string, string>} Declared names by advertised name. */
  #names = new Map();
  /** @type {Map<string, string>} The call that each open tool request is for. */
  #callIds = new Map();
  /** @type {Map<string, Partial<T.ToolCall>>} How this round's requests ended, by call. */
  #outcomes = new Map();
  /** @type {T.Message[] | null} */
  #list = null;

  get messages() {
    return (this.#list ??= [...this.#said, ...this.#waiting]);
  }

  get firstQueuedTurnId() {
    return this.#waiting.find((message) => message.turnId)?.turnId ?? null;
  }

  /** @param {{tools: T.ToolDeclaration[], advertised: string[]}} view */
  learnNames({ tools, advertised }) {
    const hosted = advertised.slice(advertised.length - tools.length);
    tools.forEach(({ name }, index) => this.#names.set(hosted[index] ?? name, name));
  }

  /** Start again from the newest page. @param {Json} page */
  load({ messages = [], queued = [], seq = 0 }) {
    this.#said = [];
    this.#orphans = [];
    this.prepend(messages);
    this.#waiting = [
      ...queued.map((/** @type {Json} */ turn) =>
        userMessage(turn.turnId, turn.turnId, turn.input, "queued"),
      ),
      ...this.#waiting.filter((message) => !message.turnId),
    ];
    const last = this.#said.findLast((message) => message.role === "assistant");
    const open =
      last && (last.status === "streaming" || last.toolCalls.some((call) => call.status === "running"));
    this.#round = open ? [{ seq, message: last }] : [];
    // These may have been answered before the page was read, so nobody can say that they did not run.
    this.#outcomes = new Map(open ? last.toolCalls.map(({ id }) => [id, { status: "error" }]) : []);
  }

  /** @param {Json[]} entries in the gateway's OpenAI form */
  prepend(entries) {
    const all = [...entries, ...this.#orphans];
    /** @type {T.Message[]} */
    const folded = [];
    this.#orphans = [];
    for (const entry of all) {
      const ending = entry.stopReason && { stopReason: entry.stopReason, error: entry.error ?? null };
      if (entry.role === "tool") {
        const index = folded.findLastIndex((message) => hasCall(message, entry.tool_call_id));
        const { text, images } = splitContent(entry.content);
        const details = entry.details && { details: entry.details };
        /** @type {Partial<T.ToolCall>} */
        const result = { status: entry.isError ? "error" : "done", result: text, images, ...details };
        const caller = folded[index];
        if (caller) folded[index] = { ...withCall(caller, entry.tool_call_id, result), ...ending };
        else this.#orphans.push(entry);
      } else if (entry.role === "user" || entry.role === "assistant") {
        folded.push({ ...this.#storedMessage(entry), ...ending });
      }
    }
    this.#said.unshift(...folded);
    this.#list = null;
  }

  /** Show an input before the gateway has it. Returns the function that takes it back.
   * @param {string | T.ContentPart[]} input */
  showSending(input) {
    const message = userMessage(randomKey(), null, input, "sending");
    this.#setWaiting([...this.#waiting, message]);
    return () => this.#stopWaiting(message);
  }

  /** Requests that opened before the page of messages was read. @param {T.PendingRequest[]} requests */
  learnRequests(requests) {
    for (const { requestId, callId, runId } of requests) if (!runId) this.#callIds.set(requestId, callId);
  }

  /** As the gateway gives a turn's text. @param {string} turnId */
  answerOf(turnId) {
    return this.#said
      .filter((message) => message.turnId === turnId && message.role === "assistant" && message.text)
      .map(({ text }) => text)
      .join("\n\n");
  }

  /** @param {T.SessionEvent} frame */
  apply({ method, params }) {
    const { seq, turnId = "", event } = params;
    switch (method) {
      case "turn/accepted":
        return this.#accept(userMessage(turnId, turnId, params.input, "queued"));
      case "turn/started":
        this.#closeRound();
        return this.#dequeue(turnId, true);
      case "turn/steered":
        return this.#append(userMessage(`event-${seq}`, turnId, params.input, "done"));
      case "turn/rewound":
        return this.#rewind(params.afterSeq);
      case "turn/completed":
        return this.#complete(turnId, params.stopReason, params.error);
      case "item/step":
        return this.#closeRound();
      case "item/token":
        return this.#write(seq, turnId, true, (message) => ({ ...message, text: message.text + event.text }));
      case "item/reasoning":
        return this.#write(seq, turnId, true, (message) => ({
          ...message,
          reasoning: message.reasoning + event.text,
        }));
      case "item/tool_call_started":
      case "item/tool_call": {
        const args = method === "item/tool_call" ? (event.args ?? {}) : null;
        return this.#write(seq, turnId, false, (message) =>
          hasCall(message, event.id)
            ? withCall(message, event.id, { args })
            : {
                ...message,
                toolCalls: [...message.toolCalls, this.#newCall(event.id, event.name, args)],
              },
        );
      }
      case "item/tool_request":
        if (!event.run_id) this.#callIds.set(event.request_id, event.call_id);
        return;
      case "request/resolved":
        return this.#resolve(turnId, params);
      case "item/tool_result":
        return this.#updateCall(turnId, event.id, {
          status: event.is_error ? "error" : "done",
          result: event.content,
        });
      case "item/tool_details":
        return this.#updateCall(turnId, event.id, { details: event.details });
      case "session/reset":
      case "session/forked":
        return this.load(params);
    }
  }

  /** @param {Json} entry @returns {T.Message} */
  #storedMessage(entry) {
    return {
      ...userMessage(entry.id, entry.turnId, entry.content, entry.partial ? "streaming" : "done"),
      role: entry.role,
      reasoning: entry.reasoning_content ?? "",
      toolCalls: (entry.tool_calls ?? []).map((/** @type {Json} */ call) =>
        this.#newCall(call.id, call.function.name, parseJson(call.function.arguments)),
      ),
    };
  }

  /** @param {string} id @param {string} advertised @param {unknown} args @returns {T.ToolCall} */
  #newCall(id, advertised, args = null) {
    const name = this.#names.get(advertised) ?? advertised.replace(/^host__/, "");
    return { id, name, args, status: "running", result: "", images: [] };
  }

  /** A runtime reports results as text alone, and may die first, so the answer itself is kept too.
   * @param {string} turnId @param {Json} resolution */
  #resolve(turnId, { requestId, outcome, answer }) {
    const callId = this.#callIds.get(requestId);
    this.#callIds.delete(requestId);
    if (!callId) return;
    if (outcome === "unknown") this.#outcomes.set(callId, MAY_HAVE_RUN);
    if (outcome !== "answered" || !answer) return;
    const { text, images } = splitContent(answer.content);
    this.#outcomes.set(callId, answer.isError ? failure(text) : { status: "done", result: text });
    if (images.length) this.#updateCall(turnId, callId, { images });
  }

  /** The accepted input takes the place of its copy that was being sent.
   * @param {T.Message} message */
  #accept(message) {
    const copy = this.#waiting.find((other) => !other.turnId && other.text === message.text);
    const rest = this.#waiting.filter((other) => other !== copy);
    this.#setWaiting([
      ...rest.filter((other) => other.turnId),
      message,
      ...rest.filter((other) => !other.turnId),
    ]);
  }

  /** @param {string} turnId @param {boolean} keep */
  #dequeue(turnId, keep) {
    const input = this.#waiting.find((message) => message.turnId === turnId);
    if (!input) return;
    this.#stopWaiting(input);
    if (keep) this.#append({ ...input, status: "done" });
  }

  /** @param {string} turnId @param {T.Turn["stopReason"]} stopReason @param {string | null} error */
  #complete(turnId, stopReason, error) {
    if (this.#round[0]?.message.turnId === turnId) this.#closeRound();
    this.#dequeue(turnId, stopReason === "error");
    const last = this.#said.findLast((message) => message.turnId === turnId);
    if (last && stopReason !== "completed") this.#replace(last, { ...last, stopReason, error });
  }

  /** Change the round being written, or begin one.
   * @param {number} seq @param {string} turnId @param {boolean} isText
   * @param {(message: T.Message) => T.Message} change */
  #write(seq, turnId, isText, change) {
    if (isText && this.#openMessage()?.toolCalls.some((call) => call.status !== "running"))
      this.#closeRound();
    const open = this.#openMessage();
    const message = change(
      open ?? { ...userMessage(`event-${seq}`, turnId, "", "streaming"), role: "assistant" },
    );
    if (open) this.#replace(open, message);
    else this.#append(message);
    this.#round.push({ seq, message });
  }

  #openMessage() {
    const id = this.#round[0]?.message.id;
    return id === undefined ? undefined : this.#said.findLast((message) => message.id === id);
  }

  /** Calls that the model never finished writing go, and those left without a result get one. */
  #closeRound() {
    const open = this.#openMessage();
    if (open) {
      const toolCalls = open.toolCalls
        .filter((call) => call.args !== null)
        .map((call) =>
          call.status === "running" ? { ...call, ...(this.#outcomes.get(call.id) ?? NOT_RUN) } : call,
        );
      const empty = !open.text && !open.reasoning && !toolCalls.length;
      this.#replace(open, empty ? undefined : { ...open, status: "done", toolCalls });
    }
    this.#round = [];
    this.#outcomes.clear();
  }

  /** @param {number} afterSeq */
  #rewind(afterSeq) {
    const open = this.#openMessage();
    const kept = this.#round.filter(({ seq }) => seq <= afterSeq);
    if (open && kept.length < this.#round.length) this.#replace(open, kept.at(-1)?.message);
    this.#round = kept;
  }

  /** @param {string} turnId @param {string} id @param {Partial<T.ToolCall>} changes */
  #updateCall(turnId, id, changes) {
    const caller = this.#said.findLast((message) => message.turnId === turnId && hasCall(message, id));
    if (caller) this.#replace(caller, withCall(caller, id, changes));
  }

  /** @param {T.Message} message */
  #append(message) {
    this.#said.push(message);
    this.#list = null;
  }

  /** @param {T.Message} old @param {T.Message | undefined} message */
  #replace(old, message) {
    this.#said.splice(this.#said.lastIndexOf(old), 1, ...(message ? [message] : []));
    this.#list = null;
  }

  /** @param {T.Message} message */
  #stopWaiting(message) {
    if (this.#waiting.includes(message)) this.#setWaiting(this.#waiting.filter((other) => other !== message));
  }

  /** @param {T.Message[]} messages */
  #setWaiting(messages) {
    this.#waiting = messages;
    this.#list = null;
  }
}

/** @param {string} id @param {string | null} turnId @param {unknown} content @param {T.Message["status"]} status
 * @returns {T.Message} */
function userMessage(id, turnId, content, status) {
  return { id, turnId, role: "user", status, ...splitContent(content), reasoning: "", toolCalls: [] };
}

/** @param {string} reason @returns {Partial<T.ToolCall>} */
function failure(reason) {
  return { status: "error", result: `ERROR: ${reason}` };
}

/** @param {T.Message} message @param {string} id */
function hasCall(message, id) {
  return message.toolCalls.some((call) => call.id === id);
}

/** @param {T.Message} message @param {string} id @param {Partial<T.ToolCall>} changes @returns {T.Message} */
function withCall(message, id, changes) {
  return {
    ...message,
    toolCalls: message.toolCalls.map((call) => (call.id === id ? { ...call, ...changes } : call)),
  };
}
