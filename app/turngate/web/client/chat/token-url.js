// Getting a token from the application's own route.

import { TurngateError } from "../errors.js";
import { parseJson } from "../json.js";

const TOKEN_ROUTE_TIMEOUT_MS = 15_000;

/** Returns a function that gives the route's `{token, expiresAt?, sessionId?}`. The route takes GET or POST. */
export function tokenRoute(url) {
  let method = "GET";
  const ask = () =>
    fetch(url, { method, cache: "no-store", signal: AbortSignal.timeout(TOKEN_ROUTE_TIMEOUT_MS) });
  return async () => {
    let reply, text;
    try {
      reply = await ask();
      if (reply.status === 404 || reply.status === 405) {
        method = method === "GET" ? "POST" : "GET";
        reply = await ask();
      }
      text = (await reply.text()).trim();
    } catch {
      throw new TurngateError("disconnected", `cannot reach ${url}`, true);
    }
    const body = parseJson(text) ?? text;
    const given = typeof body === "string" ? { token: body } : body;
    if (reply.ok && /^[^\s<]+$/.test(given.token ?? "")) return given;
    const cause = [body.detail, body.message, body.error].find((each) => typeof each === "string");
    const message = cause ?? `${url} answered HTTP ${reply.status} with no token`;
    const temporary = reply.status >= 500 || reply.status === 429;
    throw new TurngateError(temporary ? "unavailable" : "unauthenticated", message, temporary);
  };
}
