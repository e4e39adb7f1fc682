// The chat as a whole: its header, the conversation, the notices, the message box, and the bubble's button.

import { ignoreSecondClicks } from "../clicks.js";
import { fitToText, h, iconButton, isTouchScreen, setText, showText, textButton } from "../dom.js";
import { fillLabel } from "../labels.js";
import { approvalsView } from "./approvals.js";
import { composerView } from "./composer.js";
import { conversationView } from "./conversation.js";
import { workspaceView } from "./workspace.js";

export function frameView(chat) {
  const { labels, host, connection } = chat;
  const [conversation, approvals, composer] = [conversationView, approvalsView, composerView].map((view) =>
    view(chat),
  );
  // On a phone, the keyboard would cover the answer.
  const focusBox = () => void (isTouchScreen() || composer.input.focus({ preventScroll: true }));
  const toggle = (open) => {
    host.toggleAttribute("open", open);
    update();
    fitToText(composer.input);
    if (open && !isTouchScreen()) focusBox();
    else (open ? close : launcher).focus();
  };
  const startNewChat = () => {
    host.newChat();
    focusBox();
  };
  const newChat = iconButton("new", labels.newChat, startNewChat, "new-chat");
  const close = iconButton("close", labels.close, () => toggle(false), "close");
  const launcher = iconButton("chat", labels.open, () => toggle(true), "launcher");
  const header = h(
    "div",
    { class: "header", part: "header" },
    h("span", { class: "title", part: "title" }, labels.title),
    newChat,
    close,
  );

  const status = connectionView(chat);
  const noticeText = h("span", { role: "alert" });
  const notice = h(
    "div",
    { class: "notice", part: "notice" },
    noticeText,
    iconButton("close", labels.dismiss, () => chat.notify("")),
  );
  const dock = h(
    "div",
    { class: "dock" },
    status.element,
    notice,
    approvals.element,
    h("slot", { name: "above-composer" }),
    composer.element,
    h("slot", { name: "footer" }),
  );
  const spoken = h("p", { class: "visually-hidden", "aria-live": "polite" });
  const panel = h(
    "section",
    { class: "panel", part: "panel", "aria-label": labels.title },
    header,
    conversation.element,
    dock,
  );
  const workspace = workspaceView(chat);
  const element = h("div", { class: "chat" }, panel, launcher, workspace.dialog, spoken);

  ignoreSecondClicks(element);
  panel.ondragover = (event) => void (event.dataTransfer.types.includes("Files") && event.preventDefault());
  panel.ondrop = (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    if (!chat.readonly) composer.attach(event.dataTransfer.files);
  };
  panel.addEventListener("keydown", ({ key, defaultPrevented, isComposing, repeat }) => {
    if (key === "Escape" && !close.hidden && !defaultPrevented && !isComposing && !repeat) toggle(false);
  });
  // The page sees keys as coming from the element and not from a text box, so its shortcuts would take them.
  panel.onkeydown = panel.onkeyup = panel.onkeypress = hideTypingFromPage;

  function showMode() {
    const isBubble = host.getAttribute("mode") === "bubble";
    // The top layer is above the page, and out of reach of its transforms and clipping.
    if (Boolean(element.popover) !== isBubble) element.popover = isBubble ? "manual" : null;
    if (isBubble) element.togglePopover(true);
    panel.hidden = isBubble && !host.hasAttribute("open");
    launcher.hidden = !panel.hidden;
    close.hidden = !isBubble;
    newChat.hidden = !connection.canStartNewChat || chat.readonly;
    workspace.button.hidden = !host.hasAttribute("workspace") || !connection.session;
    // It is in the message box, or where there is none, in the header.
    const neighbour = chat.readonly ? close : composer.slot;
    if (workspace.button.nextSibling !== neighbour) neighbour.before(workspace.button);
    header.hidden = close.hidden && newChat.hidden && (workspace.button.hidden || !chat.readonly);
    composer.element.hidden = chat.readonly;
    element.classList.toggle("readonly", chat.readonly);
    element.classList.toggle("guest", !chat.speaksAsUser);
  }

  function update() {
    const { state } = connection;
    showMode();
    status.update(state);
    showText(noticeText, chat.notice?.text);
    notice.hidden = !chat.notice;
    notice.dataset.tone = chat.notice?.isError ? "error" : "";
    newChat.disabled = !state.messages.length;
    launcher.classList.toggle("attention", state.approvals.length > 0);
    element.classList.toggle("busy", chat.busy);
    if (connection.session) chat.outbox.draft.putBackStrandedEdits(state.messages);
    conversation.update();
    approvals.update(state.approvals);
    composer.update();
  }

  const announce = (text) => spoken.replaceChildren(text);
  return {
    element,
    update,
    focusBox,
    announce,
    focus: () => (panel.hidden ? launcher : composer.input).focus(),
    toEnd: conversation.toEnd,
    // The frame that draws the answer's end is requested after this call.
    announceAnswer: () => requestAnimationFrame(() => setTimeout(() => announce(conversation.lastAnswer()))),
    /** Another session is shown. The box changes at once, so that the next key goes to its own draft. */
    restart() {
      workspace.dialog.close();
      conversation.clear();
      conversation.toEnd();
      composer.update();
    },
  };
}

function hideTypingFromPage(event) {
  const { key, target, currentTarget, ctrlKey, metaKey } = event;
  const inTextBox = currentTarget.contains(target) && target.matches("textarea, input");
  if (inTextBox && !ctrlKey && !metaKey && key !== "Escape" && key !== "Tab") event.stopPropagation();
}

/** The notice that is shown while the chat is not connected. */
function connectionView({ labels, connection }) {
  const label = h("span");
  const reconnect = textButton(labels.reconnect, () => connection.start());
  const element = h("div", { class: "notice", part: "connection", role: "status" }, label, reconnect);
  const update = ({ connection: phase, error }) => {
    const down = phase === "closed" && error;
    const text = down
      ? fillLabel(labels.disconnected, { error: error.message })
      : { connecting: labels.connecting, reconnecting: labels.reconnecting }[phase];
    setText(label, text ?? "");
    element.hidden = !text;
    element.dataset.tone = down ? "error" : "wait";
    reconnect.hidden = !down || !connection.connectsItself;
  };
  return { element, update };
}
