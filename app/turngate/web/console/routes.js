// The gateway's address, and the console's own, which are all in the fragment.

/** This code is served as part of `console/main.js` or `console/reference.js`. */
export const GATEWAY_URL = new URL("..", import.meta.url);

export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;

export const linkedSessionId = () => /^#\/sessions\/([\w.~-]+)/.exec(location.hash)?.[1] ?? null;

export const turnLink = (sessionId, turnId) =>
  `${sessionLink(sessionId)}/turns/${encodeURIComponent(turnId)}`;

export const linkedTurnId = () => /^#\/sessions\/[^/]+\/turns\/([\w.~-]+)/.exec(location.hash)?.[1] ?? null;
