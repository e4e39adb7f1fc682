// Waiting for turns to end.

import { deferred } from "../deferred.js";

/** @import * as T from "../client.js" */

const MAX_RECENT_RESULTS = 64;

/** @param {T.SessionEvent["params"]} ending those of `turn/completed` @param {string} text @returns {T.Turn} */
export function endedTurn(ending, text) {
  const { turnId = "", stopReason, error, usage } = ending;
  const { finishReason = null, finishDetail = null, model = null } = ending;
  const output = "output" in ending && { output: ending.output };
  const details = { finishReason, finishDetail, model, ...output };
  return { turnId, status: "ended", stopReason, error, usage, text, ...details };
}

export class TurnResults {
  /** @type {Map<string, ReturnType<typeof deferred<T.Turn>>>} */
  #waiters = new Map();
  /** @type {Map<string, T.Turn>} Kept because the reply to `turn/start` may be read after its turn ends. */
  #recent = new Map();
  /** @type {Error | null} */
  #closedBy = null;

  get awaitedTurnIds() {
    return [...this.#waiters.keys()];
  }

  /** @param {string} turnId */
  async waitFor(turnId) {
    const known = this.#recent.get(turnId);
    if (known) return known;
    if (this.#closedBy) throw this.#closedBy;
    const waiter = this.#waiters.get(turnId) ?? deferred();
    this.#waiters.set(turnId, waiter);
    return waiter.promise;
  }

  /** @param {T.Turn} turn */
  resolve(turn) {
    this.#waiters.get(turn.turnId)?.resolve(turn);
    this.#waiters.delete(turn.turnId);
    this.#recent.set(turn.turnId, turn);
    const [oldest = ""] = this.#recent.keys();
    if (this.#recent.size > MAX_RECENT_RESULTS) this.#recent.delete(oldest);
  }

  /** @param {string} turnId @param {Error} error */
  reject(turnId, error) {
    this.#waiters.get(turnId)?.reject(error);
    this.#waiters.delete(turnId);
  }

  /** @param {Error} reason */
  close(reason) {
    this.#closedBy = reason;
    for (const turnId of this.awaitedTurnIds) this.reject(turnId, reason);
  }
}
