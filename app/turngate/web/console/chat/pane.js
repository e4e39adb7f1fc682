// The middle pane: gives <turngate-chat> its session, and keeps what is around the element up to date.

import { perFrame, setText } from "../../client/chat/dom.js";
import { sessionPath } from "../../client/transport/http.js";
import { byId, focusMessageBox, setBadge } from "../dom.js";
import { count, shorten, titleOf } from "../format.js";
import { attempt, report } from "../notices.js";
import { linkedSessionId, sessionLink } from "../routes.js";
import { followConversation } from "./canvas.js";
import { setUpMenu } from "./menu.js";
import { setUpPickers } from "./pickers.js";
import { setUpSuggestions } from "./suggestions.js";
import { tools } from "./tools.js";

const DEMO_MODEL = "demo/echo";
const CONNECTION_BADGES = {
  none: ["", ""],
  connecting: ["Connecting", "busy"],
  open: ["Connected", "good"],
  reconnecting: ["Reconnecting", "warn"],
  closed: ["Disconnected", "bad"],
};
const NEW_SESSION = {
  title: "New session",
  connection: "none",
  status: "idle",
  messages: [],
  approvals: [],
  metadata: { console: true },
  tools: Object.entries(tools).map(([name, tool]) => ({ name, ...tool })),
};
const OPENING = { ...NEW_SESSION, title: "Opening…", connection: "connecting", metadata: {}, tools: [] };

/** `onChange` is called when the session list may be out of date. */
export function setUpChatPane({ gateway, http, catalog, account, onError }, inspector, onChange) {
  const chat = byId("conversation");
  /** What is shown while the element has no session. */
  let placeholder = NEW_SESSION;
  /** Counts the changes of address. A session that was being opened for an earlier address is not shown. */
  let navigations = 0;
  let creating = false;
  let listed;

  const isGuest = ({ owner }) => account.isOperator && Boolean(owner);
  /** This page's tools must not answer for another application, or for a user whom the operator looks at. */
  const runsTools = (info) => info.metadata.console === true && !isGuest(info);
  const currentState = () => chat.session?.getSnapshot() ?? placeholder;

  const closeMenu = setUpMenu(() => chat.session, http);
  const showSuggestions = setUpSuggestions(chat);
  const pickers = setUpPickers(catalog, account.isOperator, async (model) => {
    await attempt(() => chat.session?.setModel(model));
    render();
  });

  const render = perFrame(() => {
    const state = currentState();
    const { status, connection, messages, approvals, usage } = state;
    const live = Boolean(chat.session) && connection !== "closed";
    const busy = live && status !== "idle";
    const offersTools = runsTools(state);
    const isDemo = (state.model ?? pickers.choice().model) === DEMO_MODEL;
    document.title = state === NEW_SESSION ? "Turngate" : `${titleOf(state)} · Turngate`;
    setText(byId("title"), titleOf(state));
    setBadge(byId("connection"), CONNECTION_BADGES[connection]);
    setText(byId("tokens"), usage?.totalTokens ? count(usage.totalTokens, "token") : "");
    setText(byId("owner"), state.owner ?? "");
    byId("guest-note").hidden = !isGuest(state);
    byId("welcome").hidden = byId("canvas").hidden = !offersTools;
    byId("no-messages").hidden = offersTools;
    byId("chips").hidden = !messages.length || !offersTools || !isDemo || approvals.length > 0;
    byId("demo-note").hidden = !isDemo;
    byId("open-menu").hidden = !live;
    byId("fork").disabled = byId("reset").disabled = busy;
    if (!byId("chips").hidden) showSuggestions(messages);
    pickers.show(state.model, busy || Boolean(account.sessionId));
    inspector.showTools(state.tools);
  });

  chat.labels = { placeholder: "Send a message" };
  chat.createSession = async ({ text }) => {
    const begun = navigations;
    const options = {
      ...pickers.choice(),
      title: shorten(text) || undefined,
      metadata: NEW_SESSION.metadata,
    };
    creating = true;
    const session = await gateway.createSession({ ...options, tools }).finally(() => (creating = false));
    // The element has put the message back in its box, so this session would stay empty.
    if (begun !== navigations) await session.delete().then(onChange);
    return session;
  };
  chat.addEventListener("turngate-session", ({ detail: session }) => {
    if (session && linkedSessionId() !== session.id) history.pushState(null, "", sessionLink(session.id));
    chat.sendOptions = isGuest(currentState()) ? { origin: "app" } : null;
    inspector.showSession(session);
    offerWorkspace(session);
    if (session) onChange();
  });
  chat.addEventListener("turngate-change", () => {
    const state = currentState();
    followConversation(runsTools(state) ? chat.session : null, http);
    if (chat.session && listed !== (listed = [state.status, state.title, state.connection].join()))
      onChange();
    render();
  });
  chat.addEventListener("turngate-error", ({ detail }) => onError(detail));

  /** Show that session, or with null a new one. With `title`, another page takes the chat's place. */
  async function show(id, title) {
    if (id && id === chat.session?.id && currentState().connection !== "closed") return;
    const [begun, left, interrupted] = [++navigations, chat.session, creating];
    closeMenu();
    report(interrupted ? "Your message was not sent. It is back in the box of “New session”." : "");
    setPlaceholder(id ? OPENING : title ? { ...NEW_SESSION, title } : NEW_SESSION);
    chat.session = null;
    left?.close();
    if (title) return;
    // The gateway may have restarted with other models since the page loaded.
    if (!id && begun > 1) gateway.listRuntimes().then(pickers.offer).then(render, onError);
    try {
      const info = await (id && http.request("GET", sessionPath(id)));
      const session = id && (await gateway.openSession(id, { tools: runsTools(info) ? tools : {} }));
      if (begun !== navigations) return session?.close();
      chat.session = session;
    } catch (error) {
      onError(error);
      if (begun !== navigations) return;
      report(`The session could not be opened: ${error.message}`);
      // A session token cannot start another.
      if (account.sessionId) return setPlaceholder({ ...OPENING, title: "No session", connection: "closed" });
    }
    setPlaceholder(NEW_SESSION);
    focusMessageBox();
  }

  /** A runtime that has not started yet has not said whether it has workspaces, so the session is asked. */
  async function offerWorkspace(session) {
    chat.removeAttribute("workspace");
    if (catalog.runtimes.every(({ capabilities }) => capabilities.workspace === false)) return;
    const reply = await session?.listWorkspace().catch((error) => error);
    if (session && session === chat.session) chat.toggleAttribute("workspace", reply.kind !== "unsupported");
  }

  function setPlaceholder(next) {
    placeholder = next;
    chat.classList.toggle("opening", next !== NEW_SESSION);
    render();
  }

  // A session token may take part in its session, but not manage it.
  for (const id of ["rename", "fork", "delete"]) byId(id).hidden = Boolean(account.sessionId);
  return { show };
}
