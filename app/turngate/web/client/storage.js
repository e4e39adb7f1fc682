// Web storage, which throws where the user has blocked it, and when it is full.

/** What `use(storage)` returns, or null if the storage cannot be used.
 * @template R @param {"localStorage" | "sessionStorage"} name @param {(storage: Storage) => R} use */
export function withStorage(name, use) {
  try {
    return use(globalThis[name]);
  } catch {
    return null;
  }
}
