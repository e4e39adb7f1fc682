// The `remember` option: finding a page's session again through `localStorage`.

import { ignoring, isKind } from "../errors.js";
import { parseJson } from "../json.js";
import { withStorage } from "../storage.js";
import { randomKey } from "../transport/http.js";

const MAX_OTHER_USERS = 8;

/**
 * Open the session with that id. With none, open the one that is remembered, or else create one.
 * @template S @param {{sessionId?: string, remember?: string}} choice @param {(id: string) => Promise<S>} open
 * @param {(idempotencyKey?: string) => Promise<string>} create gives the new session's id
 * @returns {Promise<S>}
 */
export async function openOrCreate({ sessionId, remember }, open, create) {
  if (sessionId !== undefined) return open(sessionId);
  const storage = remember && withStorage("localStorage", (available) => available);
  if (!remember || !storage) return open(await create());
  const { idItem, othersItem, creationItem } = itemNames(remember);
  const ids = rememberedIds(storage, remember);
  const latest = storage.getItem(idItem);
  const save = (/** @type {string} */ id) => {
    storage.setItem(idItem, id);
    storage.removeItem(creationItem);
    storage.setItem(othersItem, JSON.stringify(ids.filter((each) => each !== id).slice(0, MAX_OTHER_USERS)));
  };
  const savedMeanwhile = () => storage.getItem(idItem) !== latest;

  for (const id of ids) {
    const session = await open(id).catch(ignoring("not_found"));
    if (!session) continue;
    save(id);
    return session;
  }
  if (savedMeanwhile()) return openOrCreate({ remember }, open, create);

  // Connects that overlap, as in React's strict mode, share an idempotency key and so get one session.
  const key = storage.getItem(creationItem) ?? randomKey();
  storage.setItem(creationItem, key);
  const id = await create(key).catch((error) => {
    if (!isKind(error, "invalid_request")) throw error;
    // The gateway refuses a key that was used with other options: by another tab, or by an older page.
    return savedMeanwhile() ? null : create();
  });
  if (id === null || savedMeanwhile()) return openOrCreate({ remember }, open, create);
  save(id);
  return open(id);
}

/** Make the next connect under `name` start a new session. Other users of the browser keep theirs.
 * @param {string} name @param {string} id */
export function forgetRemembered(name, id) {
  const { idItem, othersItem } = itemNames(name);
  withStorage("localStorage", (storage) => {
    const [latest, ...others] = rememberedIds(storage, name).filter((each) => each !== id);
    if (latest) storage.setItem(idItem, latest);
    else storage.removeItem(idItem);
    storage.setItem(othersItem, JSON.stringify(others));
  });
}

/** The latest comes first. There are several because people may share a browser, and each can open only their own.
 * @param {Storage} storage @param {string} name @returns {string[]} */
function rememberedIds(storage, name) {
  const { idItem, othersItem } = itemNames(name);
  const latest = storage.getItem(idItem);
  return latest ? [latest, ...(parseJson(storage.getItem(othersItem) ?? "") ?? [])] : [];
}

/** @param {string} name */
function itemNames(name) {
  const item = (/** @type {string} */ kind) => `turngate.${kind}.${name}`;
  return { idItem: item("session"), othersItem: item("others"), creationItem: item("creation") };
}
