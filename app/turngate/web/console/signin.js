// Signing in, with the link that the gateway printed or with a stored or typed key, and signing out.

import { Turngate } from "../client.js";
import { byId, setText } from "./dom.js";
import { inTab, onDevice } from "./storage.js";

const SIGN_IN_TIMEOUT_MS = 30_000;
/** Signing out gives this item a new value on the device, which voids the key that any tab holds. */
const LAST_SIGN_OUT = "last-sign-out";
/** The token that the sign-in link gave. It is kept apart from the key, which a typed one may replace. */
const LINK_TOKEN = "link-token";
const SIGN_IN_URL = new URL("../v1/sign-in", import.meta.url);

let linkToken;

const linkedCode = () => /^#code=([\w.~-]*)/.exec(location.hash)?.[1];
const lastSignOut = (storage = onDevice) => storage.get(LAST_SIGN_OUT) ?? "";

// Pasting the link into a tab that already shows the console does not load the page again.
addEventListener("hashchange", () => linkedCode() !== undefined && location.reload());

/** Resolves once the gateway accepts a key. `dropKey` is for when it stops accepting that key. */
export async function signIn() {
  const link = await redeemLink();
  if (link.token) onDevice.set(LINK_TOKEN, (linkToken = link.token));
  let key = link.token ?? storedKey();
  let storage = link.token ? onDevice : null;
  let problem = link.problem;
  for (;;) {
    try {
      const gateway = new Turngate({ token: key });
      const catalog = await gateway.listRuntimes();
      if (storage) storeKey(key, storage);
      byId("key").value = "";
      byId("sign-in").hidden = true;
      byId("sign-out").hidden = !key;
      if (key) watchForSignOut(key);
      const dropKey = () => {
        forgetKey(key);
        location.reload();
      };
      return { gateway, catalog, dropKey };
    } catch (error) {
      const refused = error.kind === "unauthenticated";
      if (refused) forgetKey(key);
      const refusal = storage ? "The gateway did not accept that key." : "Your sign-in has expired.";
      key = await askForKey(problem ?? (refused ? key && refusal : error.message));
      storage = byId("keep-key").checked ? onDevice : inTab;
      problem = undefined;
    }
  }
}

/** Sign out every tab of this browser, and have the gateway revoke the link's token. */
export function signOut() {
  const token = onDevice.get(LINK_TOKEN) ?? linkToken;
  if (token) {
    // `keepalive` lets the request outlive this page. If it fails, the token lasts until it expires.
    const headers = { Authorization: `Bearer ${token}` };
    fetch(SIGN_IN_URL, { method: "DELETE", headers, keepalive: true }).catch(() => {});
  }
  onDevice.remove(LINK_TOKEN);
  inTab.remove("key");
  onDevice.remove("key");
  onDevice.set(LAST_SIGN_OUT, String(Date.now()));
  restart();
}

/** Trade the code in the address, if there is one, for `{token}` or `{problem}`. */
async function redeemLink() {
  const code = linkedCode();
  if (code === undefined) return {};
  clearFragment();
  try {
    const response = await fetch(SIGN_IN_URL, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ code }),
      signal: AbortSignal.timeout(SIGN_IN_TIMEOUT_MS),
    });
    if (response.ok) return { token: (await response.json()).token };
    if (response.status < 500) return { problem: "That link has been used, or has expired." };
  } catch {
    // The gateway is unreachable, which is told in the same words as its failure.
  }
  return { problem: "The gateway did not answer. Open the link again." };
}

function storedKey() {
  if (lastSignOut(inTab) !== lastSignOut(onDevice)) inTab.remove("key");
  return inTab.get("key") ?? onDevice.get("key") ?? "";
}

function storeKey(key, storage) {
  inTab.remove("key");
  inTab.set(LAST_SIGN_OUT, lastSignOut());
  storage.set("key", key);
}

/** Another tab may have stored a different key, which stays. */
function forgetKey(key) {
  for (const storage of [inTab, onDevice]) if (storage.get("key") === key) storage.remove("key");
}

function watchForSignOut(key) {
  const signOutAtStart = lastSignOut();
  const signedOut = () => lastSignOut() !== signOutAtStart;
  addEventListener("storage", () => signedOut() && restart());
  // The back/forward cache brings a page back as it was, with its key still in memory.
  addEventListener("pagehide", () => (byId("app").hidden = true));
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    if (signedOut() || storedKey() !== key) restart();
    else byId("app").hidden = false;
  });
}

/** Load the console again, with nothing left of the person who was signed in. */
function restart() {
  byId("app").hidden = true;
  clearFragment();
  location.reload();
}

function clearFragment() {
  history.replaceState(null, "", location.pathname + location.search);
}

function askForKey(problem) {
  byId("sign-in").hidden = false;
  setText(byId("sign-in-error"), problem);
  byId("key").focus();
  byId("key").select();
  return new Promise((resolve) => {
    byId("sign-in-form").onsubmit = (event) => {
      event.preventDefault();
      const typed = byId("key").value.trim();
      resolve(typed.replace(/^bearer\s+/i, ""));
    };
  });
}
