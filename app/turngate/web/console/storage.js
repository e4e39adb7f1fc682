// Web storage, which throws where the user has blocked it. The console then just forgets.

import { GATEWAY_URL } from "./routes.js";

function area(name) {
  const use = (action) => {
    try {
      return action(globalThis[name]);
    } catch {
      return null;
    }
  };
  // Gateways under different prefixes of one origin keep their own keys.
  const scoped = (key) => `turngate.console.${key} ${GATEWAY_URL.pathname}`;
  return {
    get: (key) => use((storage) => storage.getItem(scoped(key))),
    set: (key, value) => use((storage) => storage.setItem(scoped(key), value)),
    remove: (key) => use((storage) => storage.removeItem(scoped(key))),
  };
}

export const onDevice = area("localStorage");
export const inTab = area("sessionStorage");
