// The console's addresses, which are all in the fragment.

export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;

export const linkedSessionId = () => /^#\/sessions\/([\w.~-]+)/.exec(location.hash)?.[1] ?? null;

export const turnLink = (sessionId, turnId) =>
  `${sessionLink(sessionId)}/turns/${encodeURIComponent(turnId)}`;

export const linkedTurnId = () => /^#\/sessions\/[^/]+\/turns\/([\w.~-]+)/.exec(location.hash)?.[1] ?? null;
