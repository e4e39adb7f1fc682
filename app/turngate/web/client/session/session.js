// A live session: the methods that a page calls, and the routing of the socket's events.

import { deferred } from "../deferred.js";
import { closedError, ignoring, TurngateError } from "../errors.js";
import { PageTools } from "../tools/declarations.js";
import { ToolRunner } from "../tools/runner.js";
import { modelContext } from "../tools/webmcp.js";
import { randomKey, sessionPath, withQuery } from "../transport/http.js";
import { SessionSocket } from "../transport/socket.js";
import { EventReader } from "./events.js";
import { SessionFiles } from "./files.js";
import { InputSender } from "./inputs.js";
import { forgetRemembered } from "./remember.js";
import { SessionState } from "./state.js";
import { endedTurn, TurnResults } from "./turn-results.js";

/** @import * as T from "../client.js" */
/** @import {Http} from "../transport/http.js" */

const FIRST_ATTACH_TIMEOUT_MS = 30_000;

const deletedError = () => new TurngateError("not_found", "the session was deleted");

/** @implements {T.Session} */
export class LiveSession extends SessionFiles {
  #http;
  #path;
  #socket;
  #state;
  #runner;
  #tools;
  #inputs;
  #remember;
  /** False until the caller has had the chance to close the session, as React's strict mode does. */
  #runsTools = false;
  #results = new TurnResults();
  #attached = deferred();
  /** @type {Set<EventReader>} */
  #readers = new Set();

  /** @param {Http} http @param {string} id @param {T.ConnectOptions} options */
  static async open(http, id, options) {
    if (!id) throw new TurngateError("invalid_request", "the session id is empty");
    if (!globalThis.WebSocket) throw new TurngateError("unsupported", "there is no global WebSocket here");
    const path = sessionPath(id);
    const [info, page] = await Promise.all([
      http.request("GET", path),
      http.request("GET", `${path}/messages`),
    ]);
    const session = new LiveSession(http, path, new SessionState(info, page), options);
    const timedOut = new TurngateError(
      "disconnected",
      `no WebSocket to ${http.base}: does a proxy pass upgrades?`,
      true,
    );
    const timer = setTimeout(() => session.#end(timedOut), FIRST_ATTACH_TIMEOUT_MS);
    try {
      session.#socket.open();
      await session.#attached.promise.finally(() => clearTimeout(timer));
      const declared = session.#tools.set(options.tools ?? {});
      const follow = () => session.#inBackground(session.#tools.set());
      if (options.webmcp)
        modelContext()?.addEventListener("toolchange", follow, { signal: session.#socket.closed });
      await declared;
      setTimeout(() => {
        session.#runsTools = true;
        session.#runTools();
      });
      return session;
    } catch (error) {
      session.close();
      throw error;
    }
  }

  /** @param {Http} http @param {string} path @param {SessionState} state @param {T.ConnectOptions} options */
  constructor(http, path, state, { webmcp = false, remember }) {
    super(http, path);
    this.#remember = remember;
    this.id = state.info.id;
    this.#http = http;
    this.#path = path;
    this.#state = state;
    this.#socket = new SessionSocket(http, path, {
      cursor: () => state.seq,
      receive: (frames) => this.#receive(frames),
      reload: () => this.#reload(),
      failed: (error) => this.#end(error),
      attaching: () => this.#inBackground(this.#tools.resend()),
      leaving: () => this.#runner.releaseUnstarted(),
      dropped: () => {
        state.connection = "reconnecting";
        state.publish();
      },
    });
    this.#inputs = new InputSender(this.#socket, state, this.#results, this);
    this.#runner = new ToolRunner(this.#socket);
    this.#tools = new PageTools(this.#socket, state, this.#runner, webmcp);
  }

  /** @type {T.Session["subscribe"]} */
  subscribe = (listener) => this.#state.subscribe(listener);

  getSnapshot = () => this.#state.snapshot;

  get seq() {
    return this.#state.seq;
  }

  events({ after = this.seq } = {}) {
    const live = new EventReader(this.#readers);
    if (this.#state.connection === "closed") live.end(this.#state.error);
    return after === this.seq ? live : live.replay(this.#http, this.#path, after, this.seq);
  }

  /** @type {T.Session["send"]} */
  send(input, options) {
    return this.#inputs.send(input, options);
  }

  /** @type {T.Session["edit"]} */
  edit(turnId, input, options = {}) {
    return this.send(input, { ...options, replaceTurnId: turnId });
  }

  /** @type {T.Session["regenerate"]} */
  async regenerate(turnId, options = {}) {
    const inputOf = () => {
      const inputs = this.#state.transcript.messages.filter((each) => each.role === "user" && each.turnId);
      const wanted = turnId ?? inputs.at(-1)?.turnId;
      return inputs.find((message) => message.turnId === wanted);
    };
    while (!inputOf() && this.#state.earlierCursor !== null) await this.loadEarlier();
    const input = inputOf();
    if (!input?.turnId) throw new TurngateError("not_found", "no such turn in this conversation");
    const { text, images, files, origin } = input;
    return this.edit(input.turnId, text, { images, files, origin, ...options });
  }

  /** @param {string} text */
  async steer(text, { idempotencyKey = randomKey() } = {}) {
    await this.#socket.call("turn/steer", { input: text, idempotencyKey });
  }

  /** Naming the turn means that a resend cannot stop a later one. @param {string | null} turnId */
  async stop(turnId = null) {
    const known = turnId ?? this.#state.runningTurnId ?? this.#state.transcript.firstQueuedTurnId;
    const target = known ?? (await this.#inputs.lastTurnId);
    if (target) await this.#socket.call("turn/interrupt", { turnId: target });
  }

  /** @param {string} requestId @param {T.ApproveOptions} options */
  async approve(requestId, { always = false, args, reason } = {}) {
    const decision = always ? "allow_always" : "allow_once";
    const sent = this.#socket.call("permission/respond", { requestId, decision, args, reason });
    // A person whose edit came too late must learn that it is not what runs.
    await (args == null ? sent.catch(ignoring("not_pending")) : sent);
  }

  /** @param {string} requestId @param {{reason?: string}} options */
  async deny(requestId, { reason } = {}) {
    await this.#socket
      .call("permission/respond", { requestId, decision: "deny", reason })
      .catch(ignoring("not_pending"));
  }

  /** @param {string} turnId @param {T.Rating | null} rating @param {{comment?: string}} options */
  async rate(turnId, rating, { comment } = {}) {
    const path = `${this.#path}/turns/${encodeURIComponent(turnId)}/feedback`;
    await this.#http.request("PUT", path, { rating, comment });
  }

  /** @param {T.Tools} tools */
  async setTools(tools) {
    await this.#tools.set(tools);
    this.#runTools();
  }

  /** @param {string} model */
  async setModel(model) {
    await this.#socket.call("session/model/set", { model });
  }

  /** @param {Parameters<T.Session["update"]>[0]} changes */
  async update(changes) {
    await this.#http.request("PATCH", this.#path, changes);
  }

  async reset() {
    await this.#socket.callOnce("session/reset", {});
  }

  /** @param {string} beforeTurnId */
  async truncate(beforeTurnId) {
    await this.#socket.callOnce("session/truncate", { beforeTurnId });
  }

  /** @param {Parameters<T.Session["fork"]>[0]} options */
  fork(options = {}) {
    return this.#http.request("POST", `${this.#path}/fork`, options);
  }

  async loadEarlier() {
    const cursor = this.#state.earlierCursor;
    if (cursor === null) return;
    const page = await this.#http.request("GET", withQuery(`${this.#path}/messages`, { before: cursor }));
    if (cursor !== this.#state.earlierCursor) return;
    this.#state.earlierCursor = page.nextCursor ?? null;
    this.#state.transcript.prepend(page.messages);
    this.#state.publish();
  }

  async delete() {
    await this.#http.request("DELETE", this.#path).catch(ignoring("not_found"));
    this.#end(deletedError());
  }

  forget() {
    if (this.#remember) forgetRemembered(this.#remember, this.id);
  }

  close() {
    this.#end(null);
  }

  #runTools() {
    if (this.#runsTools) this.#runner.reconcile(this.#state.pending, this.#state.info.tools);
  }

  /** Nobody awaits this change of the page's tools, so a failure goes in the state. @param {Promise<void>} change */
  #inBackground(change) {
    change.then(
      () => this.#runTools(),
      (error) => {
        if (this.#state.connection !== "closed") this.#state.error = error;
        this.#state.publish();
      },
    );
  }

  /** The gateway refused this page's cursor. Read the messages again, and ask how each awaited turn ended. */
  async #reload() {
    this.#state.load(await this.#http.request("GET", `${this.#path}/messages`));
    const lost = new TurngateError("bad_cursor", "a power cut or a restore lost events that were read");
    for (const reader of this.#readers) reader.end(lost);
    for (const turnId of this.#results.awaitedTurnIds) {
      const turn = await this.#http
        .request("GET", `${this.#path}/turns/${turnId}`)
        .catch(ignoring("not_found"));
      if (!turn)
        this.#results.reject(turnId, new TurngateError("not_found", "the gateway no longer has this turn"));
      else if (turn.status === "ended") this.#results.resolve(turn);
    }
  }

  async #readUsage() {
    const state = this.#state;
    const { usage, seq, activeTurnId } = await this.#http.request("GET", this.#path);
    if (usage.totalTokens < state.info.usage.totalTokens) return; // A later reply has overtaken this one.
    state.info.usage = usage;
    state.usageIsMidTurn = activeTurnId !== null || seq !== state.seq;
    state.publish();
  }

  /** @param {T.SessionEvent[]} frames */
  #receive(frames) {
    const state = this.#state;
    for (const frame of frames) {
      if (frame.method === "session/attached") {
        state.attach(frame.params.session);
        this.#runner.reclaim();
        this.#attached.resolve();
      } else if (frame.params.seq > state.seq) this.#apply(frame);
    }
    this.#runTools();
    state.publish();
  }

  /** @param {T.SessionEvent} frame */
  #apply(frame) {
    const { method, params } = frame;
    const { transcript, info } = this.#state;
    this.#state.apply(frame);
    for (const reader of this.#readers) reader.push(frame);
    if (method === "turn/completed") {
      this.#results.resolve(endedTurn(params, transcript.answerOf(params.turnId ?? "")));
      if (this.#state.usageIsMidTurn) this.#readUsage().catch(() => {}); // The next turn's end tries again.
    } else if (method === "session/updated" && params.tools && params.seq > info.seq) {
      // The event lacks the names under which the model sees the new tools.
      this.#socket.call("session/tools/get", {}).then(
        (reply) => transcript.learnNames(reply),
        () => {},
      );
    } else if (method === "session/truncated") {
      if (transcript.messages.some(({ status }) => status === "done")) return;
      this.loadEarlier().catch(() => {}); // If this fails, `hasEarlier` still offers them.
    } else if (method === "session/deleted") this.#end(deletedError());
  }

  /** @param {TurngateError | null} error */
  #end(error) {
    const state = this.#state;
    if (state.connection === "closed") return;
    const reason = error ?? closedError();
    state.connection = "closed";
    state.error = error;
    state.pending.clear();
    this.#runner.releaseUnstarted();
    this.#runner.reconcile(state.pending, []);
    this.#socket.close(reason);
    this.#attached.reject(reason);
    this.#results.close(reason);
    for (const reader of this.#readers) reader.end(error);
    state.publish();
  }
}
