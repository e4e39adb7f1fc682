// How long to wait before trying again.

export const FIRST_BACKOFF_MS = 250;
export const MAX_BACKOFF_MS = 10_000;

/** @param {number} attempt from 1 */
export function backoff(attempt) {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
}

/** @param {number} attempt */
export function pause(attempt) {
  return new Promise((resolve) => setTimeout(resolve, backoff(attempt)));
}
