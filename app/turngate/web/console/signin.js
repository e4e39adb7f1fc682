// Signing in, with the link that the gateway printed or with a stored or typed key, and signing out.

import { Turngate } from "../chat.js";
import { setText } from "../client/chat/dom.js";
import { DRAFT_ITEM } from "../client/chat/drafts.js";
import { withStorage } from "../client/storage.js";
import { Http, tokenClaims } from "../client/transport/http.js";
import { byId } from "./dom.js";
import { GATEWAY_URL } from "./routes.js";
import { inTab, onDevice } from "./storage.js";

const SIGN_IN_TIMEOUT_MS = 30_000;
/** Signing out gives this item a new value on the device, which voids the key that any tab holds. */
const LAST_SIGN_OUT = "last-sign-out";
/** The token that the sign-in link gave. It is kept apart from the key, which a typed one may replace. */
const LINK_TOKEN = "link-token";
/** Why the gateway stopped accepting this tab's key, kept for the sign-in form. */
const REFUSAL = "refusal";
/** Whose drafts this tab holds. */
const DRAFTS_OWNER = "drafts-owner";
const SIGN_IN_URL = new URL("v1/sign-in", GATEWAY_URL);

let linkToken;

const linkedCode = () => /^#code=([\w.~-]*)/.exec(location.hash)?.[1];
const lastSignOut = (storage = onDevice) => storage.get(LAST_SIGN_OUT) ?? "";

// Pasting the link into a tab that already shows the console does not load the page again.
addEventListener("hashchange", () => linkedCode() !== undefined && location.reload());

/** Resolves once the gateway accepts a key. `onError` ends the sign-in if an error says that it no longer does. */
export async function signIn() {
  const link = await redeemLink();
  if (link.token) onDevice.set(LINK_TOKEN, (linkToken = link.token));
  let key = link.token ?? storedKey();
  let storage = link.token ? onDevice : null;
  let problem = link.problem;
  const ask = async (text) => {
    key = await askForKey(text);
    storage = byId("keep-key").checked ? onDevice : inTab;
    problem = undefined;
  };
  const refusal = inTab.get(REFUSAL);
  inTab.remove(REFUSAL);
  if (refusal && !link.token) await ask(refusal);
  for (;;) {
    try {
      const options = { url: GATEWAY_URL, token: key };
      const gateway = new Turngate(options);
      const catalog = await gateway.listRuntimes();
      const account = accountOf(key, catalog);
      if (storage) storeKey(key, storage);
      keepDraftsOf(JSON.stringify([lastSignOut(), account.user]));
      byId("key").value = "";
      byId("sign-in").hidden = true;
      byId("sign-out").hidden = !key;
      if (key) watchForSignOut(key);
      const onError = (error) => {
        if (error?.kind !== "unauthenticated") return;
        forgetKey(key);
        inTab.set(REFUSAL, signedOutBecause(error));
        location.reload();
      };
      return { gateway, http: new Http(options), catalog, account, onError };
    } catch (error) {
      const refused = error.kind === "unauthenticated";
      if (refused) forgetKey(key);
      const reason = storage
        ? `The gateway did not accept that key: ${error.message}.`
        : signedOutBecause(error);
      await ask(problem ?? (refused ? key && reason : error.message));
    }
  }
}

const signedOutBecause = ({ message }) => `You were signed out: ${message}.`;

/** `{isOperator, user?, sessionId?}`. The gateway has accepted the key, so a token's claims can be believed. */
function accountOf(key, { runtimes }) {
  // Only the operator is shown processes.
  if (runtimes.some(({ processes }) => processes)) return { isOperator: true };
  const { iss, sub, sid } = tokenClaims(key);
  return { isOperator: false, user: sub, sessionId: iss === "turngate" ? sid : null };
}

/** What was typed outlasts an expired token, but the next person never sees it. */
function keepDraftsOf(owner) {
  if (owner === inTab.get(DRAFTS_OWNER)) return;
  inTab.set(DRAFTS_OWNER, owner);
  withStorage("sessionStorage", (storage) => {
    for (const item of Object.keys(storage)) if (item.startsWith(DRAFT_ITEM)) storage.removeItem(item);
  });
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
  keepDraftsOf("");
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
