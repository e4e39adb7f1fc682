// Turngate's browser client. client.d.ts documents what it exports.
//
// The gateway serves this folder joined into one module, so top-level names are unique across its files,
// and imports are plain lists of names.

import { ignoring, TurngateError } from "./errors.js";
import { Http } from "./http.js";
import { LiveSession } from "./session.js";
import { declarations } from "./tools.js";

/** @import * as T from "./client.js" */

export { TurngateError };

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

/** Reading `localStorage` throws where the user has blocked it. */
function availableStorage() {
  try {
    return globalThis.localStorage;
  } catch {
    return null;
  }
}
