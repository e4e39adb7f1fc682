// The console's entry point.
//
// The gateway serves it joined with the modules that it imports, so top-level names are unique across them.

import { ignoreSecondClicks } from "../client/chat/clicks.js";
import { setText } from "../client/chat/dom.js";
import { setUpChatPane } from "./chat/pane.js";
import { byId } from "./dom.js";
import { setUpInspector } from "./inspector/inspector.js";
import { setUpRatings } from "./operator/ratings.js";
import { setUpUsage } from "./operator/usage.js";
import { setUpPanes } from "./panes.js";
import { linkedSessionId, linkedTurnId, sessionLink } from "./routes.js";
import { setUpSessionList } from "./sessions.js";
import { signIn, signOut } from "./signin.js";
import { otherTheme, restoreTheme, setTheme } from "./theme.js";

restoreTheme();
const api = await signIn();
const { account } = api;
// The element reads the tab's draft as it enters the page, so it waits until it is known whose that is.
byId("chat-template").replaceWith(byId("chat-template").content);
byId("app").hidden = false;
setText(byId("account"), account.isOperator ? "the operator" : account.user);
for (const element of document.querySelectorAll("[data-operator]")) element.hidden = !account.isOperator;
byId("new-session").hidden = byId("search").hidden = Boolean(account.sessionId);

const inspector = setUpInspector(api);
const sessionList = setUpSessionList(api);
const chatPane = setUpChatPane(api, inspector, sessionList.refresh);
const panes = setUpPanes(inspector.refresh);
const showOwner = (name) => {
  sessionList.showOwner(name);
  panes.open("sidebar");
};
const operatorPages = [
  { name: "usage", title: "Usage and cost", load: setUpUsage(api, showOwner) },
  { name: "ratings", title: "Rated answers", load: setUpRatings(api) },
];
ignoreSecondClicks(document.body);

async function navigate() {
  if (account.sessionId && linkedSessionId() !== account.sessionId)
    history.replaceState(null, "", sessionLink(account.sessionId));
  panes.closeDrawer();
  const page = account.isOperator && operatorPages.find(({ name }) => location.hash === `#/${name}`);
  for (const { name } of operatorPages) {
    byId(`${name}-page`).hidden = name !== page?.name;
    byId(`${name}-link`).ariaCurrent = name === page?.name ? "page" : null;
  }
  byId("app").classList.toggle("on-page", Boolean(page));
  const shown = chatPane.show(linkedSessionId(), page?.title);
  sessionList.refresh();
  if (page) page.load();
  await shown;
  if (!linkedTurnId()) return;
  inspector.showLinkedTurn();
  panes.open("inspector");
}

byId("theme").onclick = () => setTheme(otherTheme());
byId("sign-out").onclick = signOut;
byId("skip").onclick = () => byId("conversation").focus();
// A link to the address that is already shown tries again, as after a session has failed to open.
byId("sessions").onclick = ({ target }) => void (target.closest("a")?.hash === location.hash && navigate());
addEventListener("hashchange", navigate);
navigate();
