// The iterator that `session.events()` returns.

import { deferred } from "../deferred.js";
import { TurngateError } from "../errors.js";

/** @import * as T from "../client.js" */
/** @import {Http} from "../transport/http.js" */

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

  /** The stored events up to `head`, and then the later ones, which this reader has been collecting.
   * @param {Http} http @param {string} path @param {number} after @param {number} head */
  async *replay(http, path, after, head) {
    try {
      if (!(after >= 0 && after <= head)) {
        throw new TurngateError("bad_cursor", `after must be from 0 to ${head}, not ${after}`);
      }
      while (after < head) {
        /** @type {{events: T.SessionEvent[]}} */
        const { events } = await http.request("GET", `${path}/events?after=${after}`);
        yield* events.filter(({ params }) => params.seq <= head);
        after = events.at(-1)?.params.seq ?? head;
      }
      yield* this;
    } finally {
      this.end(null);
    }
  }
}
