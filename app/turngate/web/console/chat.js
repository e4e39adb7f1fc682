// The middle pane: the open session, or the draft of a new one.

import { watchActivity } from "./activity.js";
import { isImage, saveAs } from "./attachments.js";
import { withoutRepeats } from "./clicks.js";
import { setUpComposer } from "./composer.js";
import { byId, focusMessageBox, autoScroll, h, icon, perFrame, setBadge, setText } from "./dom.js";
import { setUpMenu } from "./menu.js";
import { conversationView } from "./messages.js";
import { announce, attempt, report } from "./notices.js";
import { setUpPickers } from "./pickers.js";
import { linkedSessionId, sessionLink, titleOf } from "./sessions.js";
import { restoreCanvas, suggestions, tools } from "./tools.js";

const DEMO_MODEL = "demo/echo";
const TITLE_LENGTH = 60;
const CONNECTION_BADGES = {
  draft: ["", ""],
  connecting: ["Connecting", "busy"],
  open: ["Connected", "good"],
  reconnecting: ["Reconnecting", "warn"],
  closed: ["Disconnected", "bad"],
};
const DRAFT = {
  title: "New session",
  connection: "draft",
  status: "idle",
  messages: [],
  approvals: [],
  scheduledTurns: [],
  metadata: { console: true },
  tools: Object.entries(tools).map(([name, tool]) => ({ name, ...tool })),
};

/** `inspector` shows the open session; `onChange` is called when the session list may be out of date. */
export function setUpChat({ gateway, catalog, inspector, onChange }) {
  let session = null;
  /** The session being opened or created, if any. A later one supersedes it. */
  let opening = null;
  let state = DRAFT;
  let activityLine = () => "";

  // Only the operator is shown processes.
  const isOperator = catalog.runtimes.some(({ processes }) => processes);
  const toEnd = autoScroll(byId("scroller"), byId("column"));
  const showConversation = conversationView({
    download: ({ fileId, filename }) => attempt(async () => saveAs(await session.download(fileId), filename)),
    edit: withoutRepeats((message) => attempt(() => editInFork(message))),
    cancel: withoutRepeats(({ turnId }) => void attempt(() => session.stop(turnId))),
    decide,
    offersAlways,
  });
  const composer = setUpComposer({
    send,
    steer: (text) => attempt(() => session.steer(text)),
    stop: withoutRepeats(() => void attempt(() => session.stop())),
  });
  const pickers = setUpPickers(catalog, isOperator, async (model) => {
    await attempt(() => session?.setModel(model));
    render();
  });
  const closeMenu = setUpMenu(() => session, fork);
  /** This page's tools must not answer for another application, or for a user whom the operator looks at. */
  const runsTools = () => state.metadata.console === true && !(isOperator && state.owner);
  const isDemo = () => (state.model ?? pickers.choice().model) === DEMO_MODEL;

  const render = perFrame(() => {
    const { status, connection, messages, approvals, usage } = state;
    const live = Boolean(session) && connection !== "closed";
    const busy = live && status !== "idle";
    const offersTools = runsTools();
    document.title = state === DRAFT ? "Turngate" : `${titleOf(state)} · Turngate`;
    setText(byId("title"), titleOf(state));
    setBadge(byId("connection"), CONNECTION_BADGES[connection]);
    setText(byId("usage"), usage?.totalTokens ? `${usage.totalTokens.toLocaleString("en")} tokens` : "");
    setText(byId("activity"), live ? activityLine(state) : "");
    byId("activity").hidden = !byId("activity").textContent;
    byId("welcome").hidden = messages.length > 0 || !offersTools;
    byId("chips").hidden = !messages.length || !offersTools || !isDemo() || approvals.length > 0;
    byId("demo-note").hidden = !isDemo();
    byId("canvas").hidden = !offersTools;
    byId("earlier").hidden = !state.hasEarlier;
    byId("open-menu").hidden = !live;
    byId("fork").disabled = byId("reset").disabled = busy;
    composer.setBusy(busy);
    pickers.show(state.model, busy);
    inspector.showTools(state.tools);
    showConversation(state);
  });

  function update(next) {
    const before = state;
    state = next;
    render();
    if (["status", "title", "connection"].some((field) => next[field] !== before[field])) onChange();
    if (next.error && next.error !== before.error) report(next.error.message);
    if (next.approvals.length > before.approvals.length)
      announce(`${next.approvals.at(-1).toolName} needs your approval.`);
    if (next.status === "idle" && before.status !== "idle") announce(next.messages.at(-1)?.text ?? "");
  }

  /** Leave the open session for the one that `pending` resolves to, or for a draft. */
  async function switchTo(pending) {
    const left = session;
    session = null;
    opening = pending;
    closeMenu();
    // Messages that could not be sent go back in the box, or they would be lost with the session.
    if (left && state.connection === "reconnecting") {
      const unsent = state.messages.filter(({ status }) => status === "sending");
      for (const { text, images } of unsent.reverse()) composer.putBack(text, images);
    }
    left?.close();
    inspector.showSession(null);
    restoreCanvas([]);
    update(
      pending ? { ...DRAFT, title: "Opening…", connection: "connecting", metadata: {}, tools: [] } : DRAFT,
    );
    const opened = await pending?.catch((error) => {
      if (opening === pending) switchTo(null);
      throw error;
    });
    if (!opened || opening !== pending) return opened?.close();
    session = opened;
    if (linkedSessionId() !== opened.id) history.pushState(null, "", sessionLink(opened.id));
    activityLine = watchActivity(opened, render);
    opened.subscribe((next) => opened === session && update(next));
    inspector.showSession(opened);
    toEnd();
    if (!runsTools()) return;
    await restoreCanvas(state.messages);
    if (opened === session) await opened.setTools(tools);
  }

  function send(text, attachments, title = titleFrom(text)) {
    return attempt(async () => {
      const options = { ...pickers.choice(), title, tools, metadata: DRAFT.metadata };
      const target = opening ?? gateway.createSession(options);
      if (!opening) await switchTo(target);
      toEnd();
      const files = attachments.filter((attachment) => !isImage(attachment));
      await (await target).send(text, { images: attachments.filter(isImage), files });
    });
  }

  function offersAlways(toolName) {
    return state.tools.find(({ name }) => name === toolName)?.approval !== "always";
  }

  function decide(requestId, decision, options) {
    focusMessageBox();
    attempt(() =>
      decision === "deny"
        ? session.deny(requestId, options)
        : session.approve(requestId, { ...options, always: decision === "always" }),
    );
  }

  async function fork(options) {
    const copy = await session.fork(options);
    await switchTo(gateway.openSession(copy.id));
    if (session?.id === copy.id) await session.update({ title: `Fork of ${titleFrom(titleOf(copy))}` });
  }

  async function editInFork({ turnId, text, images, files = [] }) {
    await fork({ beforeTurnId: turnId });
    composer.putBack(text, [...images, ...files]);
    byId("input").focus();
  }

  byId("earlier").onclick = () => attempt(() => session.loadEarlier());

  for (const { icon: name, title, note, prompt, call } of suggestions) {
    const onclick = withoutRepeats(() => {
      focusMessageBox();
      send(isDemo() ? call() : prompt(), [], title);
    });
    const card = [icon(name), h("strong", {}, title), h("span", { class: "note" }, note)];
    byId("suggestions").append(h("button", { class: "suggestion", onclick }, card));
    byId("chips").append(h("button", { class: "button", onclick }, icon(name), title));
  }

  /** Show the session that the address names. */
  return () => {
    const id = linkedSessionId();
    attempt(() => switchTo(id && gateway.openSession(id)));
  };
}

function titleFrom(text) {
  const characters = [
    ...text
      .trim()
      .slice(0, 4 * TITLE_LENGTH)
      .replace(/\s+/g, " "),
  ];
  return (
    characters.slice(0, TITLE_LENGTH).join("") + (characters.length > TITLE_LENGTH ? "…" : "") || "Attachment"
  );
}
