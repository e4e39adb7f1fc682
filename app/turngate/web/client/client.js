// Turngate's browser client. client.d.ts documents what it exports.
//
//   Http        REST calls and the token
//   Link        one session's WebSocket: calls, reconnection, token refresh
//   Transcript  the fold of stored messages and live events into a message list
//   ToolRunner  claim, run, answer
//   LiveSession joins them, and holds the snapshot

/** @import * as T from "./client.js" */
/** @typedef {Record<string, any>} Json */

const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
const MAX_UNREAD_EVENTS = 50_000;
const MAX_REMEMBERED_ENDINGS = 64;
const MAX_HTTP_ATTEMPTS = 4;
const MAX_TIMER_MS = 2 ** 31 - 1;
const HTTP_TIMEOUT_MS = 60_000;
const CALL_TIMEOUT_MS = 120_000;
const FIRST_ATTACH_TIMEOUT_MS = 30_000;
const SILENCE_MS = 15_000;
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 10_000;
const STABLE_CONNECTION_MS = 5_000;
const TOKEN_LIFE_USED = 0.7;

const CLOSE = { tooBig: 1009, unauthenticated: 4401, notFound: 4404, badCursor: 4409 };

/** @implements {T.TurngateError} */
export class TurngateError extends Error {
  /** @param {string} kind @param {string} message */
  constructor(kind, message, retryable = false) {
    super(message);
    this.name = "TurngateError";
    this.kind = kind;
    this.retryable = retryable;
  }
}

/** @type {typeof T.connect} */
export async function connect({ url, token, sessionId, remember, ...options } = {}) {
  const gateway = new Turngate({ url, token });
  if (sessionId !== undefined) return gateway.openSession(sessionId, options);
  const storage = remember ? availableStorage() : null;
  const key = `turngate.session.${remember}`;
  const known = storage?.getItem(key);
  const opened = known && (await gateway.openSession(known, options).catch(ignoring("not_found")));
  if (opened) return opened;
  const created = await gateway.createSession(options);
  storage?.setItem(key, created.id);
  return created;
}

/** @implements {T.Turngate} */
export class Turngate {
  #http;

  /** @param {T.GatewayOptions} options */
  constructor(options = {}) {
    this.#http = new Http(options);
  }

  /** @param {T.SessionOptions} options */
  async createSession({ tools = {}, ...options } = {}) {
    // A preset may declare these tools itself; opening the session adds only those that it lacks.
    const body = options.agent ? options : { ...options, tools: declarations(tools, []) };
    const { id } = await this.#http.request("POST", "v1/sessions", body);
    return this.openSession(id, { tools });
  }

  /** @param {string} id @param {{tools?: T.Tools}} options @returns {Promise<T.Session>} */
  openSession(id, { tools = {} } = {}) {
    return LiveSession.open(this.#http, id, tools);
  }

  /** @param {T.SessionQuery} query */
  listSessions({ metadata = {}, ...query } = {}) {
    const filters = Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, value]);
    const pairs = [...Object.entries(query), ...filters].filter(([, value]) => value != null);
    return this.#http.request(
      "GET",
      `v1/sessions?${new URLSearchParams(pairs.map((pair) => pair.map(String)))}`,
    );
  }

  listRuntimes() {
    return this.#http.request("GET", "v1/runtimes");
  }
}

class Http {
  #source;
  /** @type {Promise<{value: string, renewAt: number}> | null} */
  #token = null;

  /** @param {T.GatewayOptions} options */
  constructor({ url, token }) {
    this.#source = token;
    this.canRenew = typeof token === "function";
    this.base = new URL(
      String(url ?? defaultUrl())
        .trim()
        .replace(/\/*$/, "/"),
      globalThis.location?.href,
    );
    if (!/^https?:$/.test(this.base.protocol)) {
      throw new TurngateError(
        "invalid_request",
        `url must be an http:// or https:// address, not "${this.base}"`,
      );
    }
  }

  /** The current token. Concurrent callers share one renewal. @param {string} [refused] */
  async token(refused) {
    const held = this.#token;
    const token = await held?.catch(() => null);
    const stale = !token || token.value === refused || token.renewAt <= Date.now();
    if (!this.#token || (stale && this.#token === held)) this.#token = this.#obtainToken();
    return this.#token;
  }

  async #obtainToken() {
    const given = typeof this.#source === "function" ? await this.#source() : (this.#source ?? "");
    const { token, expiresAt } =
      typeof given === "string" ? { token: given, expiresAt: undefined } : (given ?? {});
    if (typeof token !== "string" || /[^ -~]/.test(token.trim())) {
      throw new TurngateError("unauthenticated", "a token must be ASCII text, or {token, expiresAt}");
    }
    const life = (expiresAt ? Date.parse(expiresAt) : jwtExpiry(token)) - Date.now();
    // A life that is unknown, or over by this machine's clock, is left for the gateway to end.
    const renewAt = this.canRenew && life > 0 ? Date.now() + life * TOKEN_LIFE_USED : Infinity;
    return { value: token.trim(), renewAt };
  }

  /** Every route used here is safe to repeat: a POST carries an idempotency key.
   * @param {string} method @param {string} path @param {object} [body] @returns {Promise<any>} */
  async request(method, path, body) {
    const key = method === "POST" ? randomKey() : "";
    let refused;
    for (let attempt = 1; ; attempt++) {
      const { value } = await this.token(refused);
      try {
        return await this.#fetch(method, path, body, value, key);
      } catch (error) {
        if (isKind(error, "unauthenticated") && this.canRenew && refused === undefined) refused = value;
        else if (isKind(error, "disconnected", "unavailable") && attempt < MAX_HTTP_ATTEMPTS)
          await pause(attempt);
        else throw error;
      }
    }
  }

  /** @param {string} method @param {string} path @param {object | undefined} body
   * @param {string} token @param {string} key */
  async #fetch(method, path, body, token, key) {
    const init = {
      method,
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(key && { "Idempotency-Key": key }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(HTTP_TIMEOUT_MS),
    };
    let response, text;
    try {
      response = await fetch(new URL(path, this.base), init);
      text = await response.text();
    } catch {
      const hint = "is it running, and is this page's origin in auth.allowed_origins?";
      throw new TurngateError("disconnected", `cannot reach the gateway at ${this.base}: ${hint}`, true);
    }
    const reply = parseJson(text);
    if (response.status === 204 || (response.ok && reply)) return reply;
    if (reply?.kind) throw new TurngateError(reply.kind, reply.detail, reply.retryable);
    const down = response.status >= 500;
    const detail = `${this.base} answered HTTP ${response.status}, and not as a Turngate gateway does`;
    throw new TurngateError(down ? "unavailable" : "invalid_request", detail, down);
  }
}

/**
 * @typedef {object} LinkOwner
 * @property {() => number} cursor the last `seq` received
 * @property {(frames: T.SessionEvent[]) => void} receive
 * @property {() => Promise<void>} reload get a cursor that the gateway accepts
 * @property {() => void} dropped
 * @property {(error: TurngateError) => void} failed reconnecting cannot help
 *
 * @typedef {{text: string, repeatable: boolean, sent: boolean,
 *   resolve: (result: any) => void, reject: (error: unknown) => void}} Call
 */

class Link {
  #http;
  #path;
  #owner;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<number, Call>} */
  #calls = new Map();
  #lastId = 0;
  #attachedAt = 0;
  #heardAt = 0;
  #failures = 0;
  #needsReload = false;
  /** @type {string | undefined} The token that the gateway last refused, until it accepts another. */
  #refused;
  #token = "";
  /** @type {Partial<Record<"retry" | "silence" | "renew", ReturnType<typeof setTimeout>>>} */
  #timers = {};
  #closed = new AbortController();

  /** @param {Http} http @param {string} path @param {LinkOwner} owner */
  constructor(http, path, owner) {
    this.#http = http;
    this.#path = path;
    this.#owner = owner;
    const retryNow = () => this.#timers.retry !== undefined && this.open();
    globalThis.addEventListener?.("online", retryNow, { signal: this.#closed.signal });
    globalThis.document?.addEventListener("visibilitychange", retryNow, { signal: this.#closed.signal });
  }

  async open() {
    this.#release();
    try {
      if (this.#needsReload) await this.#owner.reload();
      this.#needsReload = false;
      const { value, renewAt } = await this.#http.token(this.#refused);
      if (!this.#closed.signal.aborted) this.#dial(value, renewAt);
    } catch (error) {
      if (isKind(error, "unauthenticated", "not_found")) this.#owner.failed(error);
      else this.#retry();
    }
  }

  /** @param {TurngateError} reason */
  close(reason) {
    this.#closed.abort(reason);
    this.#release();
    for (const call of this.#calls.values()) call.reject(reason);
  }

  /** Call a method that is safe to repeat, until it is answered or `signal` aborts.
   * @param {string} method @param {Json} params @param {AbortSignal} [signal] */
  async call(method, params, signal) {
    const until = signal ?? AbortSignal.timeout(CALL_TIMEOUT_MS);
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#request(method, params, true, until);
      } catch (error) {
        // A person should hear of a quota at once; a tool, which brings its own signal, waits it out.
        const passing = isKind(error, "unavailable") || (signal && isKind(error, "quota"));
        if (!passing || until.aborted) throw error;
        await pause(attempt);
      }
    }
  }

  /** Call a method that must not arrive twice. @param {string} method @param {Json} params */
  callOnce(method, params) {
    return this.#request(method, params, false, AbortSignal.timeout(CALL_TIMEOUT_MS));
  }

  /** @param {string} method @param {Json} params @param {boolean} repeatable @param {AbortSignal} signal
   * @returns {Promise<any>} */
  async #request(method, params, repeatable, signal) {
    this.#closed.signal.throwIfAborted();
    const id = ++this.#lastId;
    const text = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    if (text.length * 3 > MAX_MESSAGE_BYTES && new Blob([text]).size > MAX_MESSAGE_BYTES) {
      throw new TurngateError(
        "too_large",
        `${method} is over the ${MAX_MESSAGE_BYTES} byte cap on a message`,
      );
    }
    const giveUp = () =>
      this.#calls.get(id)?.reject(new TurngateError("disconnected", `${method} got no answer in time`, true));
    signal.addEventListener("abort", giveUp);
    try {
      return await new Promise((resolve, reject) => {
        this.#calls.set(id, { text, repeatable, sent: false, resolve, reject });
        if (signal.aborted) giveUp();
        else this.#flush();
      });
    } finally {
      this.#calls.delete(id);
      signal.removeEventListener("abort", giveUp);
    }
  }

  #flush() {
    if (!this.#attachedAt || this.#socket?.readyState !== WebSocket.OPEN) return;
    for (const call of this.#calls.values()) {
      if (!call.sent) this.#socket.send(call.text);
      call.sent = true;
    }
  }

  /** @param {string} token @param {number} renewAt */
  #dial(token, renewAt) {
    const url = new URL(`${this.#path}/ws?batch=1&after=${this.#owner.cursor()}`, this.#http.base);
    // A subprotocol cannot hold "/", "=" and the like, which an API key may.
    const escaped = token.replace(/[^\w.~+-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
    const offered = token ? ["turngate.v1", `bearer.${escaped}`] : ["turngate.v1"];
    this.#socket = new WebSocket(url.href.replace(/^http/, "ws"), offered);
    this.#socket.onmessage = ({ data }) => this.#read([JSON.parse(data)].flat());
    this.#socket.onclose = ({ code, reason }) => this.#lost(code, reason);
    this.#token = token;
    this.#watchSilence(false);
    this.#renewAt(renewAt);
  }

  /** @param {any[]} frames */
  #read(frames) {
    this.#heardAt = Date.now();
    for (const { id, result, error } of frames) {
      const call = this.#calls.get(id);
      if (!error) call?.resolve(result);
      else
        call?.reject(
          new TurngateError(error.data?.kind ?? "invalid_request", error.message, error.data?.retryable),
        );
    }
    if (frames[0]?.method === "session/attached") {
      this.#attachedAt = Date.now();
      this.#refused = undefined;
      this.#flush();
    }
    const notifications = frames.filter((frame) => frame.method);
    if (notifications.length) this.#owner.receive(notifications);
  }

  /** A dead network closes nothing: ping after one silent spell, and give up after a second.
   * @param {boolean} pinged */
  #watchSilence(pinged) {
    const since = Date.now();
    this.#timers.silence = setTimeout(() => {
      const silent = this.#heardAt < since && !this.#socket?.bufferedAmount;
      if (silent && (pinged || !this.#attachedAt)) return this.#lost(0, "");
      this.#watchSilence(silent);
      if (silent) this.callOnce("ping", {}).catch(() => {});
    }, SILENCE_MS);
  }

  /** @param {number} time */
  #renewAt(time) {
    const socket = this.#socket;
    const renew = async () => {
      let next = Date.now() + MAX_BACKOFF_MS;
      try {
        const { value, renewAt } = await this.#http.token();
        if (socket !== this.#socket) return;
        if (value !== this.#token) await this.callOnce("auth/refresh", { token: value });
        this.#token = value;
        next = renewAt;
      } catch {
        // Try again later. If the token expires first, the gateway closes the socket and `#lost` takes over.
      }
      if (socket === this.#socket) this.#renewAt(next);
    };
    const delay = Math.min(Math.max(time - Date.now(), FIRST_BACKOFF_MS), MAX_TIMER_MS);
    if (time !== Infinity) this.#timers.renew = setTimeout(renew, delay);
  }

  /** @param {number} code @param {string} reason */
  #lost(code, reason) {
    if (this.#attachedAt && Date.now() - this.#attachedAt > STABLE_CONNECTION_MS) this.#failures = 0;
    this.#release();
    this.#recall(code === CLOSE.tooBig);
    if (code === CLOSE.notFound) return this.#owner.failed(new TurngateError("not_found", "no such session"));
    if (code === CLOSE.unauthenticated) {
      if (!this.#http.canRenew || this.#refused !== undefined) {
        return this.#owner.failed(new TurngateError("unauthenticated", reason || "the token was refused"));
      }
      this.#refused = this.#token;
    }
    this.#needsReload ||= code === CLOSE.badCursor;
    this.#retry();
  }

  /** Decide the fate of the calls that were on the wire. @param {boolean} oneWasTooBig */
  #recall(oneWasTooBig) {
    const sent = [...this.#calls.values()].filter((call) => call.sent);
    if (oneWasTooBig) {
      const [biggest] = sent.sort((a, b) => b.text.length - a.text.length);
      biggest?.reject(
        new TurngateError("too_large", "the message is too big for the gateway or a proxy before it"),
      );
    }
    for (const call of sent) {
      if (call.repeatable) call.sent = false;
      else
        call.reject(
          new TurngateError("disconnected", "the connection dropped; the call may have arrived", true),
        );
    }
  }

  #retry() {
    if (this.#closed.signal.aborted) return;
    this.#timers.retry = setTimeout(() => this.open(), backoff(++this.#failures));
    this.#owner.dropped();
  }

  #release() {
    Object.values(this.#timers).forEach(clearTimeout);
    this.#timers = {};
    this.#attachedAt = 0;
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }
}

/** Messages are never changed in place, so a renderer can skip those that are identical. */
class Transcript {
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

  /** A runtime reports results as text alone; the pictures come from the answer itself.
   * @param {T.PendingRequest} request @param {string | T.ContentPart[]} content */
  showImages({ turnId, callId }, content) {
    const { images } = splitContent(content);
    if (images.length) this.#updateCall(turnId, callId, { images });
  }

  /** @param {string} turnId */
  answerOf(turnId) {
    const spoke = (/** @type {T.Message} */ said) =>
      said.turnId === turnId && said.role === "assistant" && said.text;
    return this.#said.findLast(spoke)?.text ?? "";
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
      case "item/tool_call":
        return this.#write(seq, turnId, false, (message) =>
          hasCall(message, event.id)
            ? withCall(message, event.id, { args: event.args ?? null })
            : {
                ...message,
                toolCalls: [...message.toolCalls, this.#newCall(event.id, event.name, event.args)],
              },
        );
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
    for (const message of this.#said.filter((said) => said.turnId === turnId)) {
      for (const call of message.toolCalls) {
        if (call.status === "running") this.#updateCall(turnId, call.id, { status: "error" });
      }
    }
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

  #closeRound() {
    const open = this.#openMessage();
    if (open) this.#replace(open, { ...open, status: "done" });
    this.#round = [];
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

/** A tool runs only after the gateway has granted its claim, so no call runs in two pages or twice in one. */
class ToolRunner {
  /** @type {T.Tools} */
  tools = {};
  #link;
  /** @type {Map<string, {claimKey: string, stop: AbortController}>} */
  #running = new Map();

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
  }

  /** Abort the calls that are no longer open, and start those that are free.
   * @param {Map<string, T.PendingRequest>} pending @param {readonly T.ToolDeclaration[]} declared */
  reconcile(pending, declared) {
    for (const [requestId, { stop }] of this.#running) {
      if (pending.has(requestId)) continue;
      this.#running.delete(requestId);
      stop.abort();
    }
    for (const request of pending.values()) {
      const tool = Object.hasOwn(this.tools, request.toolName) && this.tools[request.toolName];
      const free = request.kind === "tool" && !request.claimed && !this.#running.has(request.requestId);
      const onServer = declared.some(
        ({ name, executor }) => name === request.toolName && executor === "server",
      );
      if (tool && free && !onServer)
        this.#execute(request, typeof tool === "function" ? tool : tool.run.bind(tool));
    }
  }

  /** A claim is held by a socket, so a new socket has to show each key again. */
  reclaim() {
    for (const [requestId, { claimKey, stop }] of this.#running) {
      this.#link
        .call("tool/claim", { requestId, claimKey }, stop.signal)
        .catch(() => this.#drop(requestId, stop));
    }
  }

  /** @param {T.PendingRequest} request @param {T.ToolFunction} run */
  async #execute({ requestId, args }, run) {
    const claimKey = randomKey();
    const stop = new AbortController();
    const call = (/** @type {string} */ method, params = {}) =>
      this.#link.call(method, { requestId, claimKey, ...params }, stop.signal);
    this.#running.set(requestId, { claimKey, stop });
    try {
      await call("tool/claim");
      stop.signal.throwIfAborted();
      const answer = await runTool(run, args, requestId, stop.signal);
      await call("tool/respond", answer).catch((error) => {
        if (!isKind(error, "invalid_request", "too_large")) throw error;
        return call("tool/respond", {
          content: `the tool ran, but its result was refused: ${error.message}`,
          isError: true,
        });
      });
    } catch {
      // Another page has the call, or it has ended. The log tells every page how.
      this.#drop(requestId, stop);
    }
  }

  /** @param {string} requestId @param {AbortController} stop */
  #drop(requestId, stop) {
    if (this.#running.get(requestId)?.stop === stop) this.#running.delete(requestId);
    stop.abort();
  }
}

/** One reader of `session.events()`. @implements {AsyncIterableIterator<T.SessionEvent>} */
class EventReader {
  /** @type {T.SessionEvent[]} */
  #unread = [];
  #readers;
  /** @type {TurngateError | null} */
  #error = null;
  #arrival = deferred();

  /** @param {Set<EventReader>} readers the set that it belongs to until it ends */
  constructor(readers) {
    this.#readers = readers.add(this);
  }

  /** @param {T.SessionEvent} event */
  push(event) {
    if (this.#unread.length < MAX_UNREAD_EVENTS) this.#unread.push(event);
    else this.end(new TurngateError("too_slow", `${MAX_UNREAD_EVENTS} events were left unread`));
    this.#arrival.resolve();
  }

  /** @param {TurngateError | null} error */
  end(error) {
    this.#error = error;
    this.#readers.delete(this);
    this.#arrival.resolve();
  }

  /** @returns {Promise<IteratorResult<T.SessionEvent>>} */
  async next() {
    while (!this.#unread.length && this.#readers.has(this)) {
      await this.#arrival.promise;
      this.#arrival = deferred();
    }
    const value = this.#unread.shift();
    if (!value && this.#error) throw this.#error;
    return value ? { value, done: false } : { value, done: true };
  }

  return() {
    this.#unread = [];
    this.end(null);
    return this.next();
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}

/** @implements {T.Session} */
class LiveSession {
  #http;
  #path;
  #link;
  #runner;
  #transcript = new Transcript();
  /** The session as of `#info.seq`, from the last attach, and then kept up from the events after that. */
  #info;
  /** @type {Map<string, T.PendingRequest>} */
  #pending = new Map();
  #seq = 0;
  /** @type {string | null} */
  #earlierCursor = null;
  /** @type {string | null} */
  #runningTurnId = null;
  /** @type {T.State["connection"]} */
  #connection = "connecting";
  /** @type {TurngateError | null} */
  #error = null;
  /** @type {T.State} */
  #state;
  #attached = deferred();
  /** @type {Set<(state: T.State) => void>} */
  #listeners = new Set();
  /** @type {Set<EventReader>} */
  #readers = new Set();
  /** @type {Map<string, ReturnType<typeof deferred<T.Turn>>>} Turns that `send` waits for. */
  #awaited = new Map();
  /** @type {Map<string, T.Turn>} For a reply to `turn/start` that is read after its turn's end. */
  #endings = new Map();
  /** @type {Promise<unknown>} Inputs wait for the one before, so that reading an image cannot reorder them. */
  #lastInput = Promise.resolve();
  /** @type {Set<string> | null} While the session has yet to learn this page's tools: the names to remove. */
  #undeclared = null;

  /** @param {Http} http @param {string} id @param {T.Tools} tools */
  static async open(http, id, tools) {
    if (!id) throw new TurngateError("invalid_request", "the session id is empty");
    const path = `v1/sessions/${encodeURIComponent(id.trim())}`;
    const [info, page] = await Promise.all([
      http.request("GET", path),
      http.request("GET", `${path}/messages`),
    ]);
    const session = new LiveSession(http, path, info, page);
    const late = new TurngateError(
      "disconnected",
      `no WebSocket to ${http.base}: does a proxy pass upgrades?`,
      true,
    );
    const timer = setTimeout(() => session.#end(late), FIRST_ATTACH_TIMEOUT_MS);
    try {
      session.#link.open();
      await session.#attached.promise.finally(() => clearTimeout(timer));
      await session.setTools(tools);
      return session;
    } catch (error) {
      session.close();
      throw error;
    }
  }

  /** @param {Http} http @param {string} path @param {T.SessionInfo} info @param {Json} page */
  constructor(http, path, info, page) {
    this.id = info.id;
    this.#http = http;
    this.#path = path;
    this.#info = info;
    this.#link = new Link(http, path, {
      cursor: () => this.#seq,
      receive: (frames) => this.#receive(frames),
      reload: () => this.#reload(),
      failed: (error) => this.#end(error),
      dropped: () => {
        this.#connection = "reconnecting";
        this.#publish();
      },
    });
    this.#runner = new ToolRunner(this.#link);
    this.#transcript.learnNames(info);
    this.#load(page);
    this.#state = this.#snapshot([]);
  }

  /** @type {T.Session["subscribe"]} */
  subscribe = (listener) => {
    const subscription = (/** @type {T.State} */ state) => listener(state);
    listener(this.#state);
    this.#listeners.add(subscription);
    return () => void this.#listeners.delete(subscription);
  };

  getSnapshot = () => this.#state;

  get seq() {
    return this.#seq;
  }

  events({ after = this.#seq } = {}) {
    const live = new EventReader(this.#readers);
    if (this.#connection === "closed") live.end(this.#error);
    return after === this.#seq ? live : this.#replay(after, this.#seq, live);
  }

  /** @param {string | T.ContentPart[]} input @param {T.SendOptions} options @returns {Promise<T.Turn>} */
  async send(input, { images = [], context, ifBusy = "queue", idempotencyKey = randomKey() } = {}) {
    const attached = [...images];
    const reading = this.#lastInput.then(() => inputWithImages(input, attached));
    this.#lastInput = reading.catch(() => {});
    const content = await reading;
    const withdraw = this.#transcript.showSending(content);
    this.#publish();
    const turn = await this.#link
      .call("turn/start", { input: content, context, ifBusy, idempotencyKey })
      .catch((error) => {
        withdraw();
        this.#publish();
        throw error;
      });
    const ending = turn.status === "ended" ? turn : await this.#endOf(turn.turnId);
    withdraw();
    this.#publish();
    return ending;
  }

  /** @param {string} text */
  async steer(text) {
    await this.#link.callOnce("turn/steer", { input: text });
  }

  /** Naming the turn means that a resend cannot stop a later one. @param {string | null} turnId */
  async stop(turnId = null) {
    const target = turnId ?? this.#runningTurnId ?? this.#transcript.firstQueuedTurnId;
    if (target) await this.#link.call("turn/interrupt", { turnId: target });
  }

  /** @param {string} requestId */
  approve(requestId, { always = false } = {}) {
    return this.#decide(requestId, always ? "allow_always" : "allow_once");
  }

  /** @param {string} requestId */
  deny(requestId) {
    return this.#decide(requestId, "deny");
  }

  /** @param {T.Tools} tools */
  async setTools(tools) {
    declarations(tools, []);
    const removed = [...(this.#undeclared ?? []), ...Object.keys(this.#runner.tools)];
    this.#undeclared = new Set(removed.filter((name) => !Object.hasOwn(tools, name)));
    this.#runner.tools = tools;
    this.#runner.reconcile(this.#pending, this.#info.tools);
    await this.#declareTools();
  }

  /** @param {string} model */
  async setModel(model) {
    await this.#link.call("session/model/set", { model });
  }

  /** @param {{title?: string, metadata?: Record<string, unknown>}} changes */
  async update(changes) {
    await this.#http.request("PATCH", this.#path, changes);
  }

  async reset() {
    await this.#link.callOnce("session/reset", {});
  }

  /** @param {{beforeTurnId?: string}} options */
  fork(options = {}) {
    return this.#http.request("POST", `${this.#path}/fork`, options);
  }

  async loadEarlier() {
    const cursor = this.#earlierCursor;
    if (cursor === null) return;
    const page = await this.#http.request(
      "GET",
      `${this.#path}/messages?before=${encodeURIComponent(cursor)}`,
    );
    if (cursor !== this.#earlierCursor) return;
    this.#earlierCursor = page.nextCursor ?? null;
    this.#transcript.prepend(page.messages);
    this.#publish();
  }

  async delete() {
    await this.#http.request("DELETE", this.#path).catch(ignoring("not_found"));
    this.#end(new TurngateError("not_found", "the session was deleted"));
  }

  close() {
    this.#end(null);
  }

  /** The stored events up to `head`, then `live`, which has been collecting those after it.
   * @param {number} after @param {number} head @param {EventReader} live */
  async *#replay(after, head, live) {
    try {
      if (!(after >= 0 && after <= head)) {
        throw new TurngateError("bad_cursor", `after must be from 0 to ${head}, not ${after}`);
      }
      while (after < head) {
        /** @type {{events: T.SessionEvent[]}} */
        const { events } = await this.#http.request("GET", `${this.#path}/events?after=${after}`);
        yield* events.filter(({ params }) => params.seq <= head);
        after = events.at(-1)?.params.seq ?? head;
      }
      yield* live;
    } finally {
      live.end(null);
    }
  }

  /** @param {string} requestId @param {string} decision */
  async #decide(requestId, decision) {
    await this.#link.call("permission/respond", { requestId, decision }).catch(ignoring("not_pending"));
  }

  /** Tools that others declared stay: the operator's, and those of other pages. */
  async #declareTools() {
    const removed = this.#undeclared;
    if (!removed) return;
    const kept = this.#info.tools.filter(({ name }) => !removed.has(name));
    const tools = declarations(this.#runner.tools, kept);
    let waitForIdle = false;
    try {
      if (canonical(tools) === canonical(this.#info.tools)) return;
      this.#learnTools(await this.#link.call("session/tools/set", { tools }));
    } catch (error) {
      waitForIdle = isKind(error, "turn_active", "disconnected");
      if (!waitForIdle) throw error;
    } finally {
      if (!waitForIdle && this.#undeclared === removed) this.#undeclared = null;
    }
  }

  /** @param {{tools: T.ToolDeclaration[], advertised: string[]}} view */
  #learnTools(view) {
    this.#info.tools = view.tools;
    this.#transcript.learnNames(view);
    this.#publish();
  }

  /** @param {string} turnId */
  #endOf(turnId) {
    const known = this.#endings.get(turnId);
    if (known) return known;
    if (this.#connection === "closed") throw this.#error ?? closedError();
    const ending = this.#awaited.get(turnId) ?? deferred();
    this.#awaited.set(turnId, ending);
    return ending.promise;
  }

  /** @param {T.Turn} turn */
  #turnEnded(turn) {
    this.#awaited.get(turn.turnId)?.resolve(turn);
    this.#awaited.delete(turn.turnId);
    this.#endings.set(turn.turnId, turn);
    const [oldest = ""] = this.#endings.keys();
    if (this.#endings.size > MAX_REMEMBERED_ENDINGS) this.#endings.delete(oldest);
  }

  /** @param {Json} page */
  #load(page) {
    this.#seq = page.seq;
    this.#earlierCursor = page.nextCursor ?? null;
    this.#transcript.load(page);
  }

  /** The log no longer has our place in it, so the ends of awaited turns will not be replayed either. */
  async #reload() {
    this.#load(await this.#http.request("GET", `${this.#path}/messages`));
    for (const [turnId, ending] of this.#awaited) {
      const turn = await this.#http
        .request("GET", `${this.#path}/turns/${turnId}`)
        .catch(ignoring("not_found"));
      if (!turn) ending.reject(new TurngateError("not_found", "the gateway no longer has this turn"));
      else if (turn.status === "ended") this.#turnEnded(turn);
    }
  }

  /** @param {T.SessionEvent[]} frames */
  #receive(frames) {
    const mayBeIdle = frames.some(
      ({ method }) => method === "turn/completed" || method === "session/attached",
    );
    for (const frame of frames) {
      if (frame.method === "session/attached") this.#attach(frame.params.session);
      else if (frame.params.seq > this.#seq) this.#apply(frame);
    }
    this.#runner.reconcile(this.#pending, this.#info.tools);
    this.#publish();
    if (!mayBeIdle || this.#state.status !== "idle") return;
    this.#declareTools().catch((error) => {
      if (this.#connection !== "closed") this.#error = error;
      this.#publish();
    });
  }

  /** @param {T.SessionInfo} info */
  #attach(info) {
    this.#info = info;
    this.#pending = new Map(info.pending.map((request) => [request.requestId, request]));
    this.#runningTurnId = info.status === "running" || info.status === "waiting" ? info.activeTurnId : null;
    this.#connection = "open";
    this.#transcript.learnNames(info);
    this.#runner.reclaim();
    this.#attached.resolve();
  }

  /** @param {T.SessionEvent} frame */
  #apply(frame) {
    const { method, params } = frame;
    this.#seq = params.seq;
    this.#transcript.apply(frame);
    for (const reader of this.#readers) reader.push(frame);
    if (method === "session/reset") this.#earlierCursor = null;
    if (method === "turn/completed") {
      const { turnId = "", stopReason, error, usage } = params;
      this.#turnEnded({
        turnId,
        status: "ended",
        stopReason,
        error,
        usage,
        text: this.#transcript.answerOf(turnId),
      });
    }
    // A replayed request may be long over; the attach has already said which are open.
    if (params.seq > this.#info.seq) this.#track(frame);
  }

  /** @param {T.SessionEvent} frame */
  #track({ method, params }) {
    const { turnId = "", requestId, event } = params;
    const request = this.#pending.get(requestId);
    switch (method) {
      case "turn/started":
        this.#runningTurnId = turnId;
        break;
      case "turn/completed":
        if (this.#runningTurnId === turnId) this.#runningTurnId = null;
        this.#info.usage = addUsage(this.#info.usage, params.usage);
        break;
      case "item/tool_request":
      case "item/permission_request":
        this.#openRequest(turnId, event, event.run_id);
        break;
      case "item/subagent":
        if (event.event?.type === "permission_request") this.#openRequest(turnId, event.event, event.run_id);
        break;
      case "tool/claimed":
      case "tool/released":
        if (request) this.#pending.set(requestId, { ...request, claimed: method === "tool/claimed" });
        break;
      case "request/resolved":
        if (request && !request.runId) this.#transcript.showImages(request, params.answer?.content);
        this.#pending.delete(requestId);
        break;
      case "session/updated":
        for (const field of ["model", "title", "metadata", "tools"]) {
          if (field in params) Object.assign(this.#info, { [field]: params[field] });
        }
        if (params.tools)
          this.#link.call("session/tools/get", {}).then(
            (view) => this.#transcript.learnNames(view),
            () => {},
          );
        break;
      case "session/deleted":
        this.#end(new TurngateError("not_found", "the session was deleted"));
    }
  }

  /** @param {string} turnId @param {Json} event @param {string | null} runId */
  #openRequest(turnId, event, runId) {
    const { request_id: requestId, call_id: callId, tool_name: toolName, args } = event;
    const kind = event.type === "tool_request" ? "tool" : "permission";
    this.#pending.set(requestId, {
      requestId,
      kind,
      turnId,
      callId,
      toolName,
      args,
      claimed: false,
      ...(runId && { runId }),
    });
  }

  /** @param {TurngateError | null} error */
  #end(error) {
    if (this.#connection === "closed") return;
    const reason = error ?? closedError();
    this.#connection = "closed";
    this.#error = error;
    this.#pending.clear();
    this.#runner.reconcile(this.#pending, []);
    this.#link.close(reason);
    this.#attached.reject(reason);
    for (const ending of this.#awaited.values()) ending.reject(reason);
    for (const reader of this.#readers) reader.end(error);
    this.#publish();
  }

  /** @param {readonly T.PendingRequest[]} shown the approvals of the last snapshot @returns {T.State} */
  #snapshot(shown) {
    const { title, model, metadata, tools, usage } = this.#info;
    const approvals = [...this.#pending.values()].filter(({ kind }) => kind === "permission");
    const same =
      approvals.length === shown.length && approvals.every((request, index) => request === shown[index]);
    const unstarted = this.#transcript.firstQueuedTurnId ? "queued" : "idle";
    return {
      messages: this.#transcript.messages,
      hasEarlier: this.#earlierCursor !== null,
      approvals: same ? shown : approvals,
      status: this.#pending.size ? "waiting" : this.#runningTurnId ? "running" : unstarted,
      connection: this.#connection,
      error: this.#error,
      ...{ title, model, metadata, tools, usage },
    };
  }

  #publish() {
    const state = this.#snapshot(this.#state.approvals);
    const before = Object.values(this.#state);
    if (Object.values(state).every((value, index) => value === before[index])) return;
    this.#state = state;
    for (const listener of this.#listeners) {
      try {
        listener(this.#state);
      } catch (error) {
        // One view's bug must not cost the others their update, or a tool its run.
        (globalThis.reportError ?? console.error)(error);
      }
    }
  }
}

/** `declared` with `tools` added or changed. A tool that is only a function leaves its declaration alone.
 * @param {T.Tools} tools @param {readonly T.ToolDeclaration[]} declared @returns {T.ToolDeclaration[]} */
function declarations(tools, declared) {
  const byName = new Map(declared.map((declaration) => [declaration.name, declaration]));
  for (const [name, tool] of Object.entries(tools)) {
    const { run, description, parameters, capability, approval } =
      typeof tool === "function" ? { run: tool } : { ...tool };
    if (typeof run !== "function") {
      throw new TurngateError(
        "invalid_tools",
        `tool "${name}" must be a function, or an object with a "run" function`,
      );
    }
    if (byName.has(name) && (description ?? parameters ?? capability ?? approval) === undefined) continue;
    // The gateway's defaults are spelt out so that an unchanged tool compares equal to the stored one.
    byName.set(name, {
      name,
      description: description?.trim() ?? "",
      parameters: parameters ?? { type: "object", properties: {} },
      executor: "client",
      capability,
      approval,
    });
  }
  return [...byName.values()];
}

/** The `tool/respond` params for one run, whatever the tool returns or throws.
 * @param {T.ToolFunction} run @param {unknown} args @param {string} requestId @param {AbortSignal} unwanted */
async function runTool(run, args, requestId, unwanted) {
  const stop = new AbortController();
  const abort = () => stop.abort();
  /** @type {{details?: Json}} */
  const extra = {};
  const setDetails = (/** @type {Json} */ details) =>
    void (extra.details = JSON.parse(JSON.stringify(details)));
  unwanted.addEventListener("abort", abort);
  try {
    return {
      content: await resultContent(await run(args, { signal: stop.signal, requestId, setDetails })),
      ...extra,
    };
  } catch (error) {
    return { content: error instanceof Error ? error.message : String(error), isError: true, ...extra };
  } finally {
    unwanted.removeEventListener("abort", abort);
  }
}

/** @param {unknown} result @returns {Promise<string | T.ContentPart[]>} */
async function resultContent(result) {
  const asText = (/** @type {unknown} */ value) =>
    typeof value === "string" ? value : (JSON.stringify(value) ?? "Done.");
  const items = [result].flat();
  if (!items.some((item) => item instanceof Blob)) return asText(result);
  return Promise.all(items.map((item) => (item instanceof Blob ? imagePart(item) : textPart(asText(item)))));
}

/** @param {string | T.ContentPart[]} input @param {(Blob | string)[]} images */
async function inputWithImages(input, images) {
  if (!images.length) return input;
  const parts = typeof input !== "string" ? input : input.trim() ? [textPart(input)] : [];
  return [...parts, ...(await Promise.all(images.map(imagePart)))];
}

/** @param {string} text @returns {T.ContentPart} */
function textPart(text) {
  return { type: "text", text };
}

/** @param {Blob | string} image @returns {Promise<T.ContentPart>} */
async function imagePart(image) {
  if (typeof image === "string") return { type: "image_url", image_url: { url: image } };
  if (image.size > MAX_MESSAGE_BYTES)
    throw new TurngateError("too_large", `an image of ${image.size} bytes is too big to send`);
  const bytes = new Uint8Array(await image.arrayBuffer());
  const chunk = 0x8000; // as many arguments as every engine accepts
  let binary = "";
  for (let start = 0; start < bytes.length; start += chunk)
    binary += String.fromCharCode(...bytes.subarray(start, start + chunk));
  return imagePart(`data:${image.type};base64,${btoa(binary)}`);
}

/** @param {unknown} content */
function splitContent(content) {
  /** @type {T.ContentPart[]} */
  const parts = Array.isArray(content) ? content : [textPart(String(content ?? ""))];
  const images = parts.flatMap((part) => (part?.type === "image_url" ? [part.image_url?.url] : []));
  return { text: parts.flatMap((part) => (part?.type === "text" ? [part.text] : [])).join("\n"), images };
}

/** @param {string} id @param {string | null} turnId @param {unknown} content @param {T.Message["status"]} status
 * @returns {T.Message} */
function userMessage(id, turnId, content, status) {
  return { id, turnId, role: "user", status, ...splitContent(content), reasoning: "", toolCalls: [] };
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

/** @param {T.Usage} total @param {T.Usage | null} more @returns {T.Usage} */
function addUsage(total, more) {
  const sum = (/** @type {keyof T.Usage} */ key) => total[key] + (more?.[key] ?? 0);
  return {
    promptTokens: sum("promptTokens"),
    completionTokens: sum("completionTokens"),
    totalTokens: sum("totalTokens"),
    cachedTokens: sum("cachedTokens"),
  };
}

/** JSON that is the same whatever the order of keys. @param {unknown} value */
function canonical(value) {
  const sorted = (/** @type {object} */ object) =>
    Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify(value, (_, item) =>
    item?.constructor === Object ? Object.fromEntries(sorted(item)) : item,
  );
}

/** Milliseconds since the epoch, or NaN for a token that does not say. @param {string} token */
function jwtExpiry(token) {
  try {
    return JSON.parse(atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"))).exp * 1000;
  } catch {
    return NaN;
  }
}

function defaultUrl() {
  const [, served] = /^(https?:(?!.*\/node_modules\/).*\/)client\.js(?:[?#].*)?$/.exec(import.meta.url) ?? [];
  const url = served ?? globalThis.location?.origin;
  if (!url) throw new TurngateError("invalid_request", "outside a page, pass the gateway's url");
  return url;
}

/** Reading `localStorage` throws where the user has blocked it. */
function availableStorage() {
  try {
    return globalThis.localStorage;
  } catch {
    return null;
  }
}

/** @param {string} text @returns {any} */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** `crypto.randomUUID` is absent from pages served over plain HTTP. */
function randomKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** @param {number} attempt from 1 */
function backoff(attempt) {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
}

/** @param {number} attempt */
function pause(attempt) {
  return new Promise((resolve) => setTimeout(resolve, backoff(attempt)));
}

/** @template [V=void] */
function deferred() {
  /** @type {(value: V) => void} */
  let resolve = () => {};
  /** @type {(error: unknown) => void} */
  let reject = () => {};
  /** @type {Promise<V>} */
  const promise = new Promise((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}

function closedError() {
  return new TurngateError("closed", "the session was closed in this page");
}

/** @param {unknown} error @param {...string} kinds @returns {error is TurngateError} */
function isKind(error, ...kinds) {
  return error instanceof TurngateError && kinds.includes(error.kind);
}

/** A `catch` handler that turns one kind of error into null. @param {string} kind */
function ignoring(kind) {
  return (/** @type {unknown} */ error) => {
    if (isKind(error, kind)) return null;
    throw error;
  };
}
