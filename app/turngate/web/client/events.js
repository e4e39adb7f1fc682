// The iterator that `session.events()` returns.

import { TurngateError } from "./errors.js";
import { deferred } from "./waiting.js";

/** @import * as T from "./client.js" */

const MAX_UNREAD_EVENTS = 50_000;

/** One reader of `session.events()`. @implements {AsyncIterableIterator<T.SessionEvent>} */
export class EventReader {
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
