// Back-off, and promises that are settled from outside.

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

/** @template [V=void] */
export function deferred() {
  /** @type {(value: V) => void} */
  let resolve = () => {};
  /** @type {(error: unknown) => void} */
  let reject = () => {};
  /** @type {Promise<V>} */
  const promise = new Promise((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}
