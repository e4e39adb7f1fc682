// REST calls, and the token that they and the socket share.

import { isKind, TurngateError } from "../errors.js";
import { parseJson } from "../json.js";
import { pause } from "./backoff.js";

/** @import * as T from "../client.js" */

const MAX_HTTP_ATTEMPTS = 4;
const HTTP_TIMEOUT_MS = 60_000;
const FILE_TIMEOUT_MS = 900_000;
const TOKEN_TIMEOUT_MS = 10_000;
const TOKEN_LIFE_USED = 0.7;

export class Http {
  #source;
  /** @type {Promise<{value: string, renewAt: number}> | null} */
  #token = null;

  /** @param {T.GatewayOptions} options */
  constructor({ url, token }) {
    this.#source = token;
    this.canRenew = typeof token === "function";
    const address = String(url ?? defaultUrl()).trim();
    this.base = new URL(address.replace(/\/*$/, "/"), globalThis.location?.href);
    if (!/^https?:$/.test(this.base.protocol)) {
      throw new TurngateError(
        "invalid_request",
        `url must be an http:// or https:// address, not "${this.base}"`,
      );
    }
  }

  /** The current token. Concurrent callers share one renewal. @param {string} [refused] */
  async token(refused) {
    const held = this.#token;
    const token = await held?.catch(() => null);
    const stale = !token || token.value === refused || token.renewAt <= Date.now();
    if (!this.#token || (stale && this.#token === held)) this.#token = this.#obtainToken();
    return this.#token;
  }

  async #obtainToken() {
    const given =
      typeof this.#source === "function" ? await withTimeout(this.#source()) : (this.#source ?? "");
    const { token, expiresAt } =
      typeof given === "string" ? { token: given, expiresAt: undefined } : (given ?? {});
    if (typeof token !== "string" || /[^ -~]/.test(token.trim())) {
      // From a function this is most often the error reply of a token route, which may work next time.
      const problem = "a token must be ASCII text, or {token, expiresAt}";
      throw new TurngateError("unauthenticated", problem, this.canRenew);
    }
    const life = (expiresAt ? Date.parse(expiresAt) : tokenClaims(token)?.exp * 1000) - Date.now();
    // A life that is unknown, or over by this machine's clock, is left for the gateway to end.
    const renewAt = this.canRenew && life > 0 ? Date.now() + life * TOKEN_LIFE_USED : Infinity;
    return { value: token.trim(), renewAt };
  }

  /** Every route used here is safe to repeat: a POST carries an idempotency key.
   * @param {string} method @param {string} path @param {object} [body] @returns {Promise<any>} */
  async request(method, path, body, key = method === "POST" ? randomKey() : "") {
    let refused;
    for (let attempt = 1; ; attempt++) {
      let value;
      try {
        ({ value } = await this.token(refused));
        return await this.#fetch(method, path, body, value, key);
      } catch (error) {
        const temporary =
          value === undefined
            ? !(error instanceof TurngateError) || error.retryable
            : isKind(error, "disconnected", "unavailable");
        const renewable = isKind(error, "unauthenticated") && this.canRenew && value !== undefined;
        if (temporary && attempt < MAX_HTTP_ATTEMPTS) await pause(attempt);
        else if (renewable && refused === undefined) refused = value;
        else throw error;
      }
    }
  }

  /** @param {string} method @param {string} path @param {object | undefined} body
   * @param {string} token @param {string} key */
  async #fetch(method, path, body, token, key) {
    const isUpload = body instanceof Blob;
    const isDownload = method === "GET" && /^v1\/users\/|\/files\/[^/?]+$|\?type=file$/.test(path);
    const init = {
      method,
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(key && { "Idempotency-Key": key }),
        ...(body && { "Content-Type": isUpload ? "application/octet-stream" : "application/json" }),
      },
      body: isUpload ? body : body && JSON.stringify(body),
      signal: AbortSignal.timeout(isUpload || isDownload ? FILE_TIMEOUT_MS : HTTP_TIMEOUT_MS),
    };
    let response, text;
    try {
      response = await fetch(new URL(path, this.base), init);
      if (response.ok && isDownload) return await response.blob();
      text = await response.text();
    } catch {
      const hint = "is it running, and is this page's origin in auth.allowed_origins?";
      throw new TurngateError("disconnected", `cannot reach the gateway at ${this.base}: ${hint}`, true);
    }
    const reply = parseJson(text);
    if (response.status === 204 || (response.ok && reply)) return reply;
    if (reply?.kind === "unauthenticated" && !token) {
      throw new TurngateError(
        reply.kind,
        "this gateway needs a token: pass token, and check that it is not empty",
      );
    }
    if (reply?.kind) throw new TurngateError(reply.kind, reply.detail, reply.retryable);
    const detail = `${this.base} answered HTTP ${response.status}, and not as a Turngate gateway does`;
    if (response.status >= 500) throw new TurngateError("unavailable", detail, true);
    throw new TurngateError("invalid_request", `${detail}: set url to the gateway's full address`);
  }
}

/** @param {T.Token | Promise<T.Token>} token @returns {Promise<T.Token>} */
function withTimeout(token) {
  return new Promise((resolve, reject) => {
    const late = new TurngateError("disconnected", "the token function did not answer in time", true);
    const timer = setTimeout(reject, TOKEN_TIMEOUT_MS, late);
    Promise.resolve(token)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

/** `crypto.randomUUID` is absent from pages served over plain HTTP. */
export function randomKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** A JWT's payload, unverified; or null for another kind of token. @param {string} token */
export function tokenClaims(token) {
  try {
    const payload = atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (byte) => byte.charCodeAt(0))));
  } catch {
    return null;
  }
}

/** @param {string} id */
export function sessionPath(id) {
  return `v1/sessions/${encodeURIComponent(id.trim())}`;
}

/** Fields with no value are left out. @param {string} path @param {object} fields */
export function withQuery(path, fields) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields))
    if (value != null) query.set(name, value instanceof Date ? value.toISOString() : value);
  return `${path}?${query}`;
}

function defaultUrl() {
  const [, served] = /^(https?:.*\/)(?:client|chat)\.js(?:[?#].*)?$/.exec(import.meta.url) ?? [];
  const url = served ?? globalThis.location?.origin;
  if (!url) throw new TurngateError("invalid_request", "outside a page, pass the gateway's url");
  return url;
}
