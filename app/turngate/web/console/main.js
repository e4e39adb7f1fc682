// The console's entry point.

import { setUpChat } from "./chat.js";
import { ignoreSecondClicks } from "./clicks.js";
import { byId, focusMessageBox } from "./dom.js";
import { setUpInspector } from "./inspector.js";
import { setUpPanes } from "./panes.js";
import { setUpSessionList } from "./sessions.js";
import { signIn, signOut } from "./signin.js";
import { otherTheme, setTheme } from "./theme.js";

const { gateway, catalog, dropKey } = await signIn();
byId("app").hidden = false;

const inspector = setUpInspector(gateway);
const refreshSessions = setUpSessionList(gateway, dropKey);
const openLinkedSession = setUpChat({ gateway, catalog, inspector, onChange: refreshSessions });
setUpPanes(inspector.refresh);
ignoreSecondClicks();

function navigate() {
  openLinkedSession();
  refreshSessions();
  focusMessageBox();
}

byId("theme").onclick = () => setTheme(otherTheme());
byId("sign-out").onclick = signOut;
addEventListener("hashchange", navigate);
navigate();
