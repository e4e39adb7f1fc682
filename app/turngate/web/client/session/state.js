// What the page knows of a session, kept up to date from its events, and the snapshots made from that.

import { withExactIntegers, writeJson } from "../json.js";
import { Transcript } from "./transcript.js";

/** @import * as T from "../client.js" */
/** @import {Json} from "../json.js" */

/** What a `session/updated` event may change. */
const SETTING_FIELDS = [
  "title",
  "agent",
  "model",
  "modelSettings",
  "metadata",
  "attributes",
  "tools",
  "allowedTools",
];

export class SessionState {
  transcript = new Transcript();
  /** The session as the last attach described it, with the later events applied. */
  info;
  /** @type {Map<string, T.PendingRequest>} */
  pending = new Map();
  /** The number of the last event applied. */
  seq = 0;
  /** @type {string | null} */
  earlierCursor = null;
  /** @type {string | null} */
  runningTurnId = null;
  /** Whether `info.usage` was read during a turn. Adding that turn's usage would then count some of it twice. */
  usageIsMidTurn = false;
  /** @type {T.State["connection"]} */
  connection = "connecting";
  /** @type {T.TurngateError | null} */
  error = null;
  /** @type {T.State} The snapshot that was last published. */
  snapshot;
  /** @type {Set<(state: T.State) => void>} */
  #listeners = new Set();

  /** @param {T.SessionInfo} info @param {Json} page the newest page of messages */
  constructor(info, page) {
    this.info = info;
    this.transcript.learnNames(info);
    this.load(page);
    this.snapshot = this.#takeSnapshot([]);
  }

  /** @param {Json} page */
  load(page) {
    this.seq = page.seq;
    this.earlierCursor = page.nextCursor ?? null;
    this.transcript.load(page);
  }

  /** @param {T.SessionInfo} info */
  attach(info) {
    this.info = info;
    this.pending = new Map(info.pending.map((request) => [request.requestId, withArgsJson(request)]));
    this.runningTurnId = info.status === "running" || info.status === "waiting" ? info.activeTurnId : null;
    this.usageIsMidTurn = info.activeTurnId !== null;
    this.connection = "open";
    this.transcript.learnNames(info);
    this.transcript.learnRequests(info.pending);
  }

  /** @param {T.SessionEvent} frame */
  apply(frame) {
    this.seq = frame.params.seq;
    this.transcript.hasEarlier = this.earlierCursor !== null;
    this.transcript.apply(frame);
    if (frame.method === "session/reset") this.earlierCursor = null;
    // A replayed event is already reflected in what the attach described.
    if (this.seq > this.info.seq) this.#updateInfo(frame);
  }

  /** @type {T.Session["subscribe"]} */
  subscribe(listener) {
    const subscription = (/** @type {T.State} */ state) => listener(state);
    listener(this.snapshot);
    this.#listeners.add(subscription);
    return () => void this.#listeners.delete(subscription);
  }

  /** Give the listeners a new snapshot, if anything has changed. */
  publish() {
    const next = this.#takeSnapshot(this.snapshot.approvals);
    const before = Object.values(this.snapshot);
    if (Object.values(next).every((value, index) => value === before[index])) return;
    this.snapshot = next;
    for (const listener of this.#listeners) {
      try {
        listener(this.snapshot);
      } catch (error) {
        // A bug in one listener must not stop the other listeners, or the page's tools.
        (globalThis.reportError ?? console.error)(error);
      }
    }
  }

  /** @param {T.SessionEvent} frame */
  #updateInfo({ method, params }) {
    const { turnId = "", requestId, event } = params;
    const request = this.pending.get(requestId);
    switch (method) {
      case "turn/scheduled":
        this.info.scheduledTurns = [...this.info.scheduledTurns, { turnId, runAt: params.runAt }].sort(
          (one, other) => Date.parse(one.runAt) - Date.parse(other.runAt),
        );
        break;
      case "turn/accepted":
        this.#unschedule(turnId);
        break;
      case "turn/started":
        this.runningTurnId = turnId;
        break;
      case "turn/completed":
        this.#unschedule(turnId);
        if (this.runningTurnId === turnId) this.runningTurnId = null;
        if (!this.usageIsMidTurn) this.info.usage = addUsage(this.info.usage, params.usage);
        break;
      case "item/tool_request":
      case "item/permission_request":
        this.#addRequest(turnId, event, event.run_id);
        break;
      case "item/subagent":
        if (event.event?.type === "permission_request") this.#addRequest(turnId, event.event, event.run_id);
        break;
      case "tool/claimed":
      case "tool/released":
        if (request) this.pending.set(requestId, { ...request, claimed: method === "tool/claimed" });
        break;
      case "request/resolved":
        this.pending.delete(requestId);
        break;
      case "session/updated":
        for (const field of SETTING_FIELDS)
          if (field in params) Object.assign(this.info, { [field]: params[field] });
    }
  }

  /** @param {string} turnId */
  #unschedule(turnId) {
    const left = this.info.scheduledTurns.filter((turn) => turn.turnId !== turnId);
    if (left.length < this.info.scheduledTurns.length) this.info.scheduledTurns = left;
  }

  /** @param {string} turnId @param {Json} event @param {string | null} runId */
  #addRequest(turnId, event, runId) {
    const { request_id: requestId, call_id: callId, tool_name: toolName, args } = event;
    const kind = event.type === "tool_request" ? "tool" : "permission";
    const request = { requestId, turnId, callId, toolName, args, claimed: false, ...(runId && { runId }) };
    this.pending.set(requestId, withArgsJson({ ...request, kind }));
  }

  /** @param {readonly T.PendingRequest[]} previous the approvals of the last snapshot @returns {T.State} */
  #takeSnapshot(previous) {
    const { title, owner, agent, model, modelSettings, metadata, attributes, tools, allowedTools, usage } =
      this.info;
    const approvals = [...this.pending.values()].filter(({ kind }) => kind === "permission");
    const unchanged =
      approvals.length === previous.length && approvals.every((each, index) => each === previous[index]);
    const notRunning = this.transcript.firstQueuedTurnId ? "queued" : "idle";
    return {
      messages: this.transcript.messages,
      hasEarlier: this.earlierCursor !== null,
      approvals: unchanged ? previous : approvals,
      status: this.pending.size ? "waiting" : this.runningTurnId ? "running" : notRunning,
      scheduledTurns: this.info.scheduledTurns,
      connection: this.connection,
      error: this.error,
      ...{ title, owner, agent, model, modelSettings, metadata, attributes, tools, allowedTools, usage },
    };
  }
}

/** @param {T.PendingRequest} request @returns {T.PendingRequest} */
function withArgsJson(request) {
  if (request.kind !== "permission") return request;
  try {
    return { ...request, argsJson: writeJson(withExactIntegers(request.args)) };
  } catch {
    return request;
  }
}

/** @param {T.Usage} total @param {T.Usage | null} more @returns {T.Usage} */
function addUsage(total, more) {
  const sum = { ...total };
  for (const key of /** @type {(keyof T.Usage)[]} */ (Object.keys(sum))) sum[key] += more?.[key] ?? 0;
  return sum;
}
