// The reducer from live events to the message list. It must agree with protocol/conversation/reducer.py, so that a
// reload changes nothing: both are tested on the cases in tests/protocol/conversations.

import { splitContent } from "../content.js";
import { randomKey } from "../transport/http.js";
import {
  endingOf,
  hasCall,
  newCall,
  readStored,
  userMessage,
  withCall,
  withoutHostPrefix,
} from "./messages.js";

/** @import * as T from "../client.js" */
/** @import {Json} from "../json.js" */

const NOT_RUN = failure("the turn ended before this tool call was run.");
/** A call of one of the runtime's own tools that has not been allowed yet, and so has not run. */
const AWAITS_PERMISSION = { ...NOT_RUN };
const CUT_SHORT = failure(
  "this call was cut short, and its outcome is unknown. It may have run. Do not repeat it without checking.",
);
const MAY_HAVE_RUN = failure(
  "The outcome of this tool call is unknown: a client took it and gave no result. " +
    "It may have run. Do not repeat it without checking.",
);

/** Messages are never changed in place, so a renderer can skip those that are identical. */
export class Transcript {
  /** @type {T.Message[]} The messages of the turns that have started. */
  #history = [];
  /** @type {T.Message[]} These join the history when the round ends, which is when the model reads them. */
  #steers = [];
  /** @type {T.Message[]} Inputs that are queued, and then those that are being sent. */
  #queue = [];
  /** @type {{seq: number, message: T.Message}[]} Each version of the answer being written, for a rewind. */
  #drafts = [];
  /** @type {Json[]} Tool results at the start of the oldest page, whose calls are not loaded yet. */
  #orphans = [];
  /** @type {Map<string, string>} Declared names by advertised name. */
  #names = new Map();
  /** @type {Map<string, string>} The call that each open request is for. */
  #callIds = new Map();
  /** @type {Map<string, Partial<T.ToolCall>>} How this round's requests ended, by call. */
  #outcomes = new Map();
  /** @type {Map<string | null, () => void>} By turn, the function that removes the copy of its input that was shown while it was sent. */
  #withdrawals = new Map();
  /** @type {T.Message[] | null} */
  #list = null;
  /** Whether the conversation has older messages than those that are loaded. */
  hasEarlier = false;

  get messages() {
    return (this.#list ??= [...this.#history, ...this.#steers, ...this.#queue]);
  }

  get firstQueuedTurnId() {
    return this.#queue.find((message) => message.turnId)?.turnId ?? null;
  }

  /** @param {{tools: T.ToolDeclaration[], advertised: string[]}} view */
  learnNames({ tools, advertised }) {
    const hosted = advertised.slice(advertised.length - tools.length);
    tools.forEach(({ name }, index) => this.#names.set(hosted[index] ?? name, name));
  }

  /** Requests that opened before the page of messages was read. @param {T.PendingRequest[]} requests */
  learnRequests(requests) {
    for (const { requestId, callId, runId } of requests) if (!runId) this.#callIds.set(requestId, callId);
  }

  /** Start again from the newest page. @param {Json} page */
  load({ messages = [], queued = [], seq = 0 }) {
    [this.#history, this.#steers, this.#orphans] = [[], [], []];
    this.#queue = [
      ...queued.map((/** @type {Json} */ { turnId, input, origin }) =>
        userMessage(turnId, turnId, input, "queued", origin),
      ),
      ...this.#queue.filter((message) => !message.turnId),
    ];
    this.prepend(messages);
    const last = this.#history.findLast((message) => message.role === "assistant");
    const open =
      last && (last.status === "streaming" || last.toolCalls.some((call) => call.status === "running"));
    this.#drafts = open ? [{ seq, message: last }] : [];
    // These calls may have been answered before the page was read, so they must not be called "not run".
    this.#outcomes = new Map(open ? last.toolCalls.map(({ id }) => [id, { status: "error" }]) : []);
  }

  /** Add an older page. @param {Json[]} entries */
  prepend(entries) {
    const { messages, orphans } = readStored([...entries, ...this.#orphans], this.#declaredName);
    this.#history.unshift(...messages);
    this.#orphans = orphans;
    this.#list = null;
  }

  /** Show an input before the gateway has it. Returns the function that takes it back.
   * @param {string | T.ContentPart[]} input @param {T.Message["origin"]} [origin] */
  showSending(input, origin) {
    const message = userMessage(randomKey(), null, input, "sending", origin);
    this.#queue.push(message);
    this.#list = null;
    return () => this.#replace(this.#queue, message);
  }

  /** Take back a sent input's copy once its turn is shown, since a hook may have changed its text.
   * @param {string} turnId @param {() => void} withdraw */
  withdrawOnAccept(turnId, withdraw) {
    if (this.messages.some((message) => message.turnId === turnId)) withdraw();
    else this.#withdrawals.set(turnId, withdraw);
  }

  /** A turn's text, joined as the gateway joins it. @param {string} turnId */
  answerOf(turnId) {
    return this.#history
      .filter((message) => message.turnId === turnId && message.role === "assistant" && message.text)
      .map(({ text }) => text)
      .join("\n\n");
  }

  /** @param {T.SessionEvent} frame */
  apply({ method, params }) {
    const { seq, turnId = "", event } = params;
    switch (method) {
      case "turn/accepted":
        return this.#accept(userMessage(turnId, turnId, params.input, "queued", params.origin));
      case "turn/started":
        this.#closeDraft();
        return this.#dequeue(turnId, true);
      case "turn/steered":
        this.#steers.push(userMessage(`event-${seq}`, turnId, params.input, "done"));
        this.#list = null;
        return;
      case "turn/rewound":
        return this.#rewind(params.afterSeq);
      case "turn/resumed":
        return this.#dropHalfWrittenCalls();
      case "turn/completed":
        return this.#complete(turnId, endingOf(params));
      case "turn/rated":
        return this.#rate(turnId, params);
      case "item/step":
        return this.#endRound();
      case "item/token":
      case "item/reasoning": {
        if (typeof event?.text !== "string" || !event.text) return;
        if (this.#draft()?.toolCalls.some((call) => call.status !== "running")) this.#closeDraft();
        const key = method === "item/token" ? "text" : "reasoning";
        return this.#write(seq, turnId, (draft) => ({ ...draft, [key]: draft[key] + event.text }));
      }
      case "item/tool_call_started":
      case "item/tool_call": {
        const args = method === "item/tool_call" ? (event.args ?? {}) : null;
        const call = newCall(event.id, this.#declaredName(event.name), args);
        // A runtime starts its own tools at once, so such a call may have run even if no result comes.
        if (args !== null && !event.name.startsWith("host__")) this.#outcomes.set(call.id, CUT_SHORT);
        return this.#write(seq, turnId, (draft) =>
          hasCall(draft, call.id)
            ? withCall(draft, call.id, { args })
            : { ...draft, toolCalls: [...draft.toolCalls, call] },
        );
      }
      case "item/permission_request":
      case "item/tool_request":
        if (event.run_id) return;
        this.#callIds.set(event.request_id, event.call_id);
        if (this.#outcomes.get(event.call_id) === CUT_SHORT)
          this.#outcomes.set(event.call_id, AWAITS_PERMISSION);
        return;
      case "request/resolved":
        return this.#resolve(turnId, params);
      case "item/tool_result": {
        const status = event.is_error ? "error" : "done";
        return this.#updateCall(turnId, event.id, { status, result: event.content });
      }
      case "item/tool_details":
        return this.#updateCall(turnId, event.id, { details: event.details });
      case "session/truncated":
        return this.#truncate(params.beforeTurnId);
      case "session/reset":
      case "session/imported":
      case "session/forked":
        return this.load(params);
    }
  }

  /** @param {string} advertised */
  #declaredName = (advertised) => this.#names.get(advertised) ?? withoutHostPrefix(advertised);

  /** The client's answer is kept, because a runtime reports only text and may die before it does.
   * @param {string} turnId @param {Json} resolution */
  #resolve(turnId, { requestId, outcome, answer }) {
    const callId = this.#callIds.get(requestId);
    this.#callIds.delete(requestId);
    if (!callId) return;
    if (outcome === "unknown") this.#outcomes.set(callId, MAY_HAVE_RUN);
    if (outcome !== "answered" || !answer) return;
    if (answer.args) this.#updateCall(turnId, callId, { args: answer.args });
    if (answer.decision?.startsWith("allow") && this.#outcomes.get(callId) === AWAITS_PERMISSION)
      this.#outcomes.set(callId, CUT_SHORT);
    if (answer.decision) return;
    const { text, ...attached } = splitContent(answer.content);
    this.#outcomes.set(callId, answer.isError ? failure(text) : { status: "done", result: text });
    if (attached.images.length || attached.files) this.#updateCall(turnId, callId, attached);
  }

  /** The accepted input replaces the copy that was shown while it was sent. @param {T.Message} message */
  #accept(message) {
    const queued = this.#queue.filter((other) => other.turnId);
    const sending = this.#queue.filter((other) => !other.turnId);
    const copy = sending.find((other) => other.text === message.text && other.origin === message.origin);
    this.#queue = [...queued, message, ...sending.filter((other) => other !== copy)];
    this.#withdrawals.get(message.turnId)?.();
    this.#withdrawals.delete(message.turnId);
    this.#list = null;
  }

  /** @param {string} turnId @param {boolean} keep whether its input moves to the history */
  #dequeue(turnId, keep) {
    const input = this.#queue.find((message) => message.turnId === turnId);
    if (input && keep) this.#history.push({ ...input, status: "done" });
    if (input) this.#replace(this.#queue, input);
  }

  /** @param {string} turnId @param {Partial<T.Message>} ending */
  #complete(turnId, ending) {
    this.#dequeue(turnId, ending.stopReason === "error");
    // A queued turn can end while another turn is still writing.
    if ((this.#draft() ?? this.#steers[0])?.turnId === turnId) this.#endRound();
    const last = this.#history.findLast((message) => message.turnId === turnId);
    if (last) this.#replace(this.#history, last, { ...last, ...ending });
  }

  /** @param {string} turnId @param {Json} rated */
  #rate(turnId, { rating, comment }) {
    this.#history = this.#history.map((message) => {
      if (message.turnId !== turnId || message.role !== "assistant") return message;
      const { feedback: _, ...unrated } = message;
      return rating ? { ...unrated, feedback: { rating, comment } } : unrated;
    });
    this.#list = null;
  }

  /** Change the answer being written, or begin one.
   * @param {number} seq @param {string} turnId @param {(draft: T.Message) => T.Message} change */
  #write(seq, turnId, change) {
    const draft = this.#draft();
    const message = change(
      draft ?? { ...userMessage(`event-${seq}`, turnId, "", "streaming"), role: "assistant" },
    );
    this.#drafts.push({ seq, message });
    if (draft) return this.#replace(this.#history, draft, message);
    this.#history.push(message);
    this.#list = null;
  }

  #draft() {
    const id = this.#drafts[0]?.message.id;
    return id === undefined ? undefined : this.#history.findLast((message) => message.id === id);
  }

  #dropHalfWrittenCalls() {
    const draft = this.#draft();
    if (!draft) return;
    const toolCalls = draft.toolCalls.filter((call) => call.args !== null);
    const empty = !draft.text && !draft.reasoning && !toolCalls.length;
    this.#replace(this.#history, draft, empty ? undefined : { ...draft, toolCalls });
    if (empty) this.#drafts = [];
  }

  /** Give a result to the calls that have none. */
  #closeDraft() {
    this.#dropHalfWrittenCalls();
    const draft = this.#draft();
    if (draft) {
      const toolCalls = draft.toolCalls.map((call) =>
        call.status === "running" ? { ...call, ...(this.#outcomes.get(call.id) ?? NOT_RUN) } : call,
      );
      this.#replace(this.#history, draft, { ...draft, status: "done", toolCalls });
    }
    this.#drafts = [];
    this.#outcomes.clear();
  }

  #endRound() {
    this.#closeDraft();
    this.#history.push(...this.#steers.splice(0));
  }

  /** A turn that is not loaded is older than all that are. @param {string} turnId */
  #truncate(turnId) {
    const first = this.#history.findIndex((message) => message.turnId === turnId);
    if (first < 0 && !this.hasEarlier) return;
    this.#history.length = Math.max(first, 0);
    if (first <= 0) this.#orphans = [];
    this.#list = null;
  }

  /** @param {number} afterSeq */
  #rewind(afterSeq) {
    const draft = this.#draft();
    const kept = this.#drafts.filter(({ seq }) => seq <= afterSeq);
    if (draft && kept.length < this.#drafts.length) this.#replace(this.#history, draft, kept.at(-1)?.message);
    this.#drafts = kept;
  }

  /** @param {string} turnId @param {string} id @param {Partial<T.ToolCall>} changes */
  #updateCall(turnId, id, changes) {
    const caller = this.#history.findLast((message) => message.turnId === turnId && hasCall(message, id));
    if (caller) this.#replace(this.#history, caller, withCall(caller, id, changes));
  }

  /** With no `message`, remove `old`. @param {T.Message[]} list @param {T.Message} old @param {T.Message} [message] */
  #replace(list, old, message) {
    const index = list.lastIndexOf(old);
    if (index < 0) return;
    list.splice(index, 1, ...(message ? [message] : []));
    this.#list = null;
  }
}

/** @param {string} reason @returns {Partial<T.ToolCall>} */
function failure(reason) {
  return { status: "error", result: `ERROR: ${reason}` };
}
