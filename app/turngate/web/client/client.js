// Turngate's browser client. client.d.ts documents what it exports.
//
// The gateway serves this folder joined into one module, so top-level names are unique across its files,
// and imports are plain lists of names.

import { ignoring, TurngateError } from "./errors.js";
import { Http, randomKey } from "./http.js";
import { LiveSession } from "./session.js";
import { declarations } from "./tools.js";

/** @import * as T from "./client.js" */

export { TurngateError };

/** @type {typeof T.connect} */
export async function connect({ url, token, sessionId, remember, ...options } = {}) {
  const http = new Http({ url, token });
  const open = (/** @type {string} */ id) => LiveSession.open(http, id, options.tools ?? {});
  if (sessionId !== undefined) return open(sessionId);
  const storage = remember ? availableStorage() : null;
  const key = `turngate.session.${remember}`;
  const known = storage?.getItem(key);
  const opened = known && (await open(known).catch(ignoring("not_found")));
  if (opened) return opened;
  // Connects that overlap, as in React's strict mode, share an idempotency key and so get one session.
  const creation = storage?.getItem(`turngate.creation.${remember}`) ?? randomKey();
  storage?.setItem(`turngate.creation.${remember}`, creation);
  const created = await createAndOpen(http, options, creation);
  storage?.setItem(key, created.id);
  return created;
}

/** @param {Http} http @param {T.SessionOptions} options @param {string} [idempotencyKey] */
async function createAndOpen(http, { tools = {}, ...options }, idempotencyKey) {
  // A preset may declare these tools itself; opening the session adds only those that it lacks.
  const body = options.agent ? options : { ...options, tools: declarations(tools, []) };
  const { id } = await http.request("POST", "v1/sessions", body, idempotencyKey);
  return LiveSession.open(http, id, tools);
}

/** @implements {T.Turngate} */
export class Turngate {
  #http;

  /** @param {T.GatewayOptions} options */
  constructor(options = {}) {
    this.#http = new Http(options);
  }

  /** @param {T.SessionOptions} options */
  createSession(options = {}) {
    return createAndOpen(this.#http, options);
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

/** Reading `localStorage` throws where the user has blocked it. */
function availableStorage() {
  try {
    return globalThis.localStorage;
  } catch {
    return null;
  }
}
