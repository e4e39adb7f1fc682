// What the console keeps in the browser. Where the user has blocked storage, it just forgets.

import { withStorage } from "../client/storage.js";
import { GATEWAY_URL } from "./routes.js";

function area(name) {
  // Gateways under different prefixes of one origin keep their own keys.
  const scoped = (key) => `turngate.console.${key} ${GATEWAY_URL.pathname}`;
  return {
    get: (key) => withStorage(name, (storage) => storage.getItem(scoped(key))),
    set: (key, value) => withStorage(name, (storage) => storage.setItem(scoped(key), value)),
    remove: (key) => withStorage(name, (storage) => storage.removeItem(scoped(key))),
  };
}

export const onDevice = area("localStorage");
export const inTab = area("sessionStorage");
