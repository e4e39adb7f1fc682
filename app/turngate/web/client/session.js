// A live session, which joins the link, the transcript and the tools, and holds the snapshot.

import { inputWithImages } from "./content.js";
import { closedError, ignoring, isKind, TurngateError } from "./errors.js";
import { EventReader } from "./events.js";
import { randomKey } from "./http.js";
import { canonical } from "./json.js";
import { Link } from "./link.js";
import { declarations, ToolRunner } from "./tools.js";
import { Transcript } from "./transcript.js";
import { deferred } from "./waiting.js";

/** @import * as T from "./client.js" */
/** @import {Json} from "./json.js" */
/** @import {Http} from "./http.js" */

const MAX_REMEMBERED_ENDINGS = 64;
const FIRST_ATTACH_TIMEOUT_MS = 30_000;

/** @implements {T.Session} */
export class LiveSession {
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
  /** @type {Promise<string | null>} The id of the last input's turn, once the gateway has given it one. */
  #lastTurnId = Promise.resolve(null);
  /** @type {Set<string> | null} While the session has yet to learn this page's tools: the names to remove. */
  #undeclared = null;

  /** @param {Http} http @param {string} id @param {T.Tools} tools */
  static async open(http, id, tools) {
    if (!id) throw new TurngateError("invalid_request", "the session id is empty");
    if (!globalThis.WebSocket) throw new TurngateError("unsupported", "there is no global WebSocket here");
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
    let withdraw = () => {};
    const starting = reading.then((content) => {
      withdraw = this.#transcript.showSending(content);
      this.#publish();
      return this.#link.call("turn/start", { input: content, context, ifBusy, idempotencyKey });
    });
    this.#lastTurnId = starting.then(({ turnId }) => turnId).catch(() => null);
    const turn = await starting.catch((error) => {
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
    const known = turnId ?? this.#runningTurnId ?? this.#transcript.firstQueuedTurnId;
    const target = known ?? (await this.#lastTurnId);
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
    this.#transcript.learnRequests(info.pending);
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
