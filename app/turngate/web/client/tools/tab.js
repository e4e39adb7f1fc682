// The browser tab that shows this page: its id, and its navigations.

import { withStorage } from "../storage.js";
import { randomKey } from "../transport/http.js";

const TAB_ITEM = "turngate.tab";
let currentTab = "";

/** The same for each page of a site in one tab. It is in storage only between pages, so a copied tab gets its own. */
export function tabId() {
  if (currentTab) return currentTab;
  currentTab = randomKey();
  withStorage("sessionStorage", (storage) => {
    currentTab = storage.getItem(TAB_ITEM) ?? currentTab;
    storage.removeItem(TAB_ITEM);
    addEventListener("pageshow", () => storage.removeItem(TAB_ITEM));
    addEventListener("pagehide", () => storage.setItem(TAB_ITEM, currentTab));
  });
  return currentTab;
}

/** Until `signal` aborts, report each navigation that begins, and whether it leaves this document.
 * @param {(leaves: boolean) => void} listener @param {AbortSignal} signal */
export function watchNavigation(listener, signal) {
  const { navigation } = /** @type {any} */ (globalThis);
  // A router's listener may come after this one, and cancel the navigation or keep it in the document.
  const report = (/** @type {any} */ event) =>
    queueMicrotask(() => {
      if (event.downloadRequest == null && !event.defaultPrevented)
        listener(!event.destination.sameDocument && !navigation.transition);
    });
  if (navigation) navigation.addEventListener("navigate", report, { signal });
  else globalThis.addEventListener?.("beforeunload", () => listener(true), { signal });
}
