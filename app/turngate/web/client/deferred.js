// A promise that is settled from outside, like `Promise.withResolvers`, which Node 20 lacks.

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
