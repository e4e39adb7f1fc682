// Getting in: with no key where the gateway needs none, else with a stored or typed one.

import { Turngate } from "../client.js";
import { byId, setText } from "./dom.js";
import { inTab, onDevice } from "./storage.js";

/** Resolves to the gateway, and its list of runtimes, once it accepts us. */
export async function signIn() {
  let key = inTab.get("key") ?? onDevice.get("key") ?? "";
  let typed = false;
  for (;;) {
    try {
      const gateway = new Turngate({ token: key });
      const catalog = await gateway.listRuntimes();
      if (typed) (byId("keep-key").checked ? onDevice : inTab).set("key", key);
      byId("key").value = "";
      byId("sign-in").hidden = true;
      byId("sign-out").hidden = !key;
      return { gateway, catalog };
    } catch (error) {
      const refused = error.kind === "unauthenticated";
      if (refused) forgetKey();
      key = await askForKey(refused ? key && "The gateway did not accept that key." : error.message);
      typed = true;
    }
  }
}

export function signOut() {
  forgetKey();
  location.reload();
}

function forgetKey() {
  inTab.remove("key");
  onDevice.remove("key");
}

function askForKey(problem) {
  byId("sign-in").hidden = false;
  setText(byId("sign-in-error"), problem);
  byId("key").focus();
  byId("key").select();
  return new Promise((resolve) => {
    byId("sign-in-form").onsubmit = (event) => {
      event.preventDefault();
      resolve(
        byId("key")
          .value.trim()
          .replace(/^bearer\s+/i, ""),
      );
    };
  });
}
