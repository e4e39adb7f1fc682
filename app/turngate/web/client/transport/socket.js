// One session's WebSocket: calls, reconnection and token refresh.

import { MAX_MESSAGE_BYTES } from "../content.js";
import { isKind, TurngateError } from "../errors.js";
import { readJson, writeJson } from "../json.js";
import { backoff, FIRST_BACKOFF_MS, MAX_BACKOFF_MS, pause } from "./backoff.js";

/** @import * as T from "../client.js" */
/** @import {Json} from "../json.js" */
/** @import {Http} from "./http.js" */

const MAX_TIMER_MS = 2 ** 31 - 1;
const CALL_TIMEOUT_MS = 120_000;
const SILENCE_MS = 15_000;
const STABLE_CONNECTION_MS = 5_000;
const CLOSE = { tooBig: 1009, unauthenticated: 4401, notFound: 4404, badCursor: 4409, damaged: 4500 };

/**
 * @typedef {object} SocketHandlers
 * @property {() => number} cursor the last `seq` received
 * @property {(frames: T.SessionEvent[]) => void} receive
 * @property {() => Promise<void>} reload get a cursor that the gateway accepts
 * @property {() => void} attaching a new socket is open. Calls made now are sent before those that waited for it
 * @property {() => void} leaving the page is about to be unloaded or frozen
 * @property {() => void} dropped the socket has closed, and will be opened again
 * @property {(error: TurngateError) => void} failed reconnecting cannot help
 *
 * @typedef {{text: string, repeatable: boolean, sent: boolean,
 *   resolve: (result: any) => void, reject: (error: unknown) => void}} Call
 */

/** @param {Json} error a JSON-RPC error */
const rpcError = ({ message, data }) =>
  new TurngateError(data?.kind ?? "invalid_request", message, data?.retryable);

export class SessionSocket {
  #http;
  #path;
  #handlers;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<number, Call>} */
  #calls = new Map();
  #lastId = 0;
  #attachedAt = 0;
  #lastFrameAt = 0;
  #failures = 0;
  #needsReload = false;
  /** @type {string | undefined} The token that the gateway last refused, until it accepts another. */
  #refusedToken;
  #token = "";
  /** @type {Partial<Record<"retry" | "silence" | "renew", ReturnType<typeof setTimeout>>>} */
  #timers = {};
  #closed = new AbortController();
  #asleep = false;

  /** @param {Http} http @param {string} path @param {SocketHandlers} handlers */
  constructor(http, path, handlers) {
    this.#http = http;
    this.#path = path;
    this.#handlers = handlers;
    const retryNow = () => this.#timers.retry !== undefined && this.open();
    // A page in the back/forward cache, or a frozen tab, must not seem open: it can run no tool.
    const sleep = () => {
      if (this.#asleep) return;
      this.#asleep = true;
      handlers.leaving();
      this.#onClose(0, "");
    };
    const wake = () => {
      if (!this.#asleep) return;
      this.#asleep = false;
      this.open();
    };
    const onWindow = { online: retryNow, pagehide: sleep, pageshow: wake };
    const onDocument = { visibilitychange: retryNow, freeze: sleep, resume: wake };
    for (const [type, listener] of Object.entries(onWindow))
      globalThis.addEventListener?.(type, listener, { signal: this.closed });
    for (const [type, listener] of Object.entries(onDocument))
      globalThis.document?.addEventListener(type, listener, { signal: this.closed });
  }

  /** Aborts when the session is closed. */
  get closed() {
    return this.#closed.signal;
  }

  async open() {
    this.#disconnect();
    try {
      if (this.#needsReload) await this.#handlers.reload();
      this.#needsReload = false;
      const { value, renewAt } = await this.#http.token(this.#refusedToken);
      if (!this.#closed.signal.aborted && !this.#asleep && !this.#socket) this.#connect(value, renewAt);
    } catch (error) {
      if (isKind(error, "unauthenticated", "not_found") && !error.retryable) this.#handlers.failed(error);
      else if (!this.#socket) this.#retry();
    }
  }

  /** @param {TurngateError} reason */
  close(reason) {
    this.#closed.abort(reason);
    this.#disconnect();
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
        // A quota error reaches a person at once. A tool's call, which has its own signal, is retried.
        const temporary = isKind(error, "unavailable") || (signal && isKind(error, "quota"));
        if (!temporary || until.aborted) throw error;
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
    const text = writeJson({ jsonrpc: "2.0", id, method, params });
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
  #connect(token, renewAt) {
    const url = new URL(`${this.#path}/ws?batch=1&after=${this.#handlers.cursor()}`, this.#http.base);
    // A subprotocol cannot hold "/", "=" and the like, which an API key may.
    const escaped = token.replace(/[^\w.~+-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
    const offered = token ? ["turngate.v1", `bearer.${escaped}`] : ["turngate.v1"];
    this.#socket = new WebSocket(url.href.replace(/^http/, "ws"), offered);
    this.#socket.onmessage = ({ data }) => this.#onFrames([readJson(data)].flat());
    this.#socket.onclose = ({ code, reason }) => this.#onClose(code, reason);
    this.#token = token;
    this.#watchForSilence(false);
    this.#renewAt(renewAt);
  }

  /** @param {any[]} frames */
  #onFrames(frames) {
    this.#lastFrameAt = Date.now();
    for (const { id, result, error } of frames) {
      const call = this.#calls.get(id);
      if (error) call?.reject(rpcError(error));
      else call?.resolve(result);
    }
    if (frames[0]?.method === "session/attached") {
      this.#attachedAt = Date.now();
      this.#refusedToken = undefined;
      const waiting = this.#calls;
      this.#calls = new Map();
      this.#handlers.attaching();
      this.#calls = new Map([...this.#calls, ...waiting]);
      this.#flush();
    }
    const notifications = frames.filter((frame) => frame.method);
    if (notifications.length) this.#handlers.receive(notifications);
  }

  /** A dead network does not close the socket. Ping after one silent period, and reconnect after two.
   * @param {boolean} pinged */
  #watchForSilence(pinged) {
    const since = Date.now();
    this.#timers.silence = setTimeout(() => {
      const silent = this.#lastFrameAt < since && !this.#socket?.bufferedAmount;
      if (silent && (pinged || !this.#attachedAt)) return this.#onClose(0, "");
      this.#watchForSilence(silent);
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
        // Try again later. If the token expires first, the gateway closes the socket and `#onClose` takes over.
      }
      if (socket === this.#socket) this.#renewAt(next);
    };
    const delay = Math.min(Math.max(time - Date.now(), FIRST_BACKOFF_MS), MAX_TIMER_MS);
    if (time !== Infinity) this.#timers.renew = setTimeout(renew, delay);
  }

  /** @param {number} code @param {string} reason */
  #onClose(code, reason) {
    if (this.#attachedAt && Date.now() - this.#attachedAt > STABLE_CONNECTION_MS) this.#failures = 0;
    this.#disconnect();
    this.#requeueCalls(code === CLOSE.tooBig);
    if (code === CLOSE.notFound)
      return this.#handlers.failed(new TurngateError("not_found", "no such session"));
    if (code === CLOSE.damaged) return this.#handlers.failed(new TurngateError("unavailable", reason));
    if (code === CLOSE.unauthenticated) {
      if (!this.#http.canRenew || this.#refusedToken !== undefined) {
        return this.#handlers.failed(new TurngateError("unauthenticated", reason || "the token was refused"));
      }
      this.#refusedToken = this.#token;
    }
    this.#needsReload ||= code === CLOSE.badCursor;
    this.#retry();
  }

  /** Calls that got no reply are sent again if that is safe, and rejected if not. @param {boolean} oneWasTooBig */
  #requeueCalls(oneWasTooBig) {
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
    clearTimeout(this.#timers.retry);
    if (!this.#asleep) this.#timers.retry = setTimeout(() => this.open(), backoff(++this.#failures));
    this.#handlers.dropped();
  }

  #disconnect() {
    Object.values(this.#timers).forEach(clearTimeout);
    this.#timers = {};
    this.#attachedAt = 0;
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }
}
