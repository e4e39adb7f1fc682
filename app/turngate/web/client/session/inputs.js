// Sending a session's inputs in order, and showing each until the gateway has it.

import { inputWithAttachments } from "../content.js";
import { randomKey } from "../transport/http.js";

/** @import * as T from "../client.js" */
/** @import {SessionFiles} from "./files.js" */
/** @import {SessionState} from "./state.js" */
/** @import {SessionSocket} from "../transport/socket.js" */
/** @import {TurnResults} from "./turn-results.js" */

export class InputSender {
  #socket;
  #state;
  #results;
  #files;
  /** @type {Promise<unknown>} Inputs wait for the one before, so that reading an image cannot reorder them. */
  #lastInput = Promise.resolve();
  /** @type {Promise<string | null>} The id of the last input's turn, once the gateway has given it one. */
  lastTurnId = Promise.resolve(null);

  /** @param {SessionSocket} socket @param {SessionState} state @param {TurnResults} results
   * @param {SessionFiles} files */
  constructor(socket, state, results, files) {
    this.#socket = socket;
    this.#state = state;
    this.#results = results;
    this.#files = files;
  }

  /** @param {string | T.ContentPart[]} input @param {T.SendOptions} options @returns {Promise<T.Turn>} */
  async send(input, { images = [], ifBusy = "queue", idempotencyKey = randomKey(), ...options } = {}) {
    const { files = [], context, modelSettings, outputSchema, origin, enforceQuota, runAt } = options;
    const { replaceTurnId } = options;
    const [inline, attached] = [[...images], [...files]];
    const reading = this.#lastInput.then(async () => {
      const stored = [];
      for (const file of attached) stored.push(file instanceof Blob ? await this.#files.upload(file) : file);
      return inputWithAttachments(input, inline, stored);
    });
    this.#lastInput = reading.catch(() => {});
    let withdraw = () => {};
    const starting = reading.then((content) => {
      if (runAt == null) withdraw = this.#state.transcript.showSending(content, origin);
      this.#state.publish();
      return this.#socket.call("turn/start", {
        input: content,
        context,
        modelSettings,
        outputSchema,
        origin,
        enforceQuota,
        // An invalid date would be written as null, which means now.
        runAt: runAt instanceof Date ? runAt.toISOString() : runAt,
        ifBusy,
        replaceTurnId,
        idempotencyKey,
      });
    });
    if (runAt == null) this.lastTurnId = starting.then(({ turnId }) => turnId).catch(() => null);
    try {
      const turn = await starting;
      options.onAccepted?.(turn.turnId);
      if (turn.status === "ended") return turn;
      this.#state.transcript.withdrawOnAccept(turn.turnId, withdraw);
      return await this.#results.waitFor(turn.turnId);
    } finally {
      withdraw();
      this.#state.publish();
    }
  }
}
