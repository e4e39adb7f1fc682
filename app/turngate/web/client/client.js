// Turngate's browser client. client.d.ts documents what it exports.
//
// The gateway serves this file joined with all that it imports, so top-level names are unique across those
// files, and imports are plain lists of names.

import { TurngateError } from "./errors.js";
import { openOrCreate } from "./session/remember.js";
import { LiveSession } from "./session/session.js";
import { declarations } from "./tools/declarations.js";
import { Http, withQuery } from "./transport/http.js";

/** @import * as T from "./client.js" */

export { TurngateError };

/** @type {typeof T.connect} */
export async function connect({ url, token, sessionId, remember, ...options } = {}) {
  const http = new Http({ url, token });
  const open = (/** @type {string} */ id) => LiveSession.open(http, id, { ...options, remember });
  return openOrCreate({ sessionId, remember }, open, (key) => postSession(http, options, key));
}

/** Create a session, and give its id.
 * @param {Http} http @param {T.SessionOptions} options @param {string} [idempotencyKey] @returns {Promise<string>} */
async function postSession(http, { tools = {}, webmcp, ...body }, idempotencyKey) {
  declarations(tools); // A malformed tool must not leave an empty session behind.
  return (await http.request("POST", "v1/sessions", body, idempotencyKey)).id;
}

/** @implements {T.Turngate} */
export class Turngate {
  #http;

  /** @param {T.GatewayOptions} options */
  constructor(options = {}) {
    this.#http = new Http(options);
  }

  /** @param {T.SessionOptions} options */
  async createSession(options = {}) {
    return this.openSession(await postSession(this.#http, options), options);
  }

  /** @param {string} id @param {T.PageOptions} options @returns {Promise<T.Session>} */
  openSession(id, { tools, webmcp } = {}) {
    return LiveSession.open(this.#http, id, { tools, webmcp });
  }

  /** @param {T.SessionQuery} query */
  listSessions({ metadata = {}, attributes = {}, ...query } = {}) {
    const filters = Object.entries({ metadata, attributes }).flatMap(([field, entries]) =>
      Object.entries(entries).map(([key, value]) => [`${field}.${key}`, value]),
    );
    return this.#http.request("GET", withQuery("v1/sessions", { ...query, ...Object.fromEntries(filters) }));
  }

  /** @param {T.UsageQuery} query */
  usageSummary(query = {}) {
    return this.#http.request("GET", withQuery("v1/usage/summary", query));
  }

  /** @param {string} user @returns {Promise<Blob>} */
  exportUser(user) {
    return this.#http.request("GET", `v1/users/${encodeURIComponent(user)}/export`);
  }

  /** @param {string} user */
  async eraseUser(user) {
    await this.#http.request("DELETE", `v1/users/${encodeURIComponent(user)}`);
  }

  listRuntimes() {
    return this.#http.request("GET", "v1/runtimes");
  }
}
