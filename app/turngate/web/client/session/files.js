// A session's uploads and its workspace.

import { nameOf } from "../content.js";
import { TurngateError } from "../errors.js";
import { withQuery } from "../transport/http.js";

/** @import * as T from "../client.js" */
/** @import {Http} from "../transport/http.js" */

export const MAX_FILE_MIB = 32;

export class SessionFiles {
  #http;
  #path;

  /** @param {Http} http @param {string} path the session's */
  constructor(http, path) {
    this.#http = http;
    this.#path = path;
  }

  /** @param {Blob} file @returns {Promise<T.StoredFile>} */
  async upload(file, { filename = nameOf(file) } = {}) {
    if (file.size > MAX_FILE_MIB * 2 ** 20)
      throw new TurngateError("too_large", `'${filename}' is over ${MAX_FILE_MIB} MiB`);
    return this.#http.request("POST", withQuery(`${this.#path}/files`, { filename }), file);
  }

  /** @param {string} fileId @returns {Promise<Blob>} */
  download(fileId) {
    return this.#http.request("GET", `${this.#path}/files/${encodeURIComponent(fileId)}`);
  }

  /** @returns {Promise<T.WorkspaceEntry[]>} */
  async listWorkspace(path = "") {
    return (await this.#inWorkspace(path, "directory")).entries;
  }

  /** @param {string} path @returns {Promise<Blob>} */
  readWorkspace(path) {
    return this.#inWorkspace(path, "file");
  }

  /** @param {string} path @param {string} type */
  async #inWorkspace(path, type) {
    const parts = path.split("/").filter(Boolean).map(encodeURIComponent);
    if (parts.includes("..")) throw new TurngateError("not_found", "a workspace's path has no '..'");
    return this.#http.request("GET", `${this.#path}/workspace/${parts.join("/")}?type=${type}`);
  }
}
