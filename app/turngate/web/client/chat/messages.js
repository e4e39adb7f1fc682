// The list of messages, and the assistant's side of it.

import { callStatus, callView } from "./calls.js";
import { h, icon, keyedList, setText } from "./dom.js";
import { markdownView } from "./markdown-view.js";
import { conversationRows } from "./rows.js";
import { turnFooterView } from "./turn-footer.js";
import { userMessageView } from "./user-message.js";

export function messagesView(chat) {
  const element = h("ol", { class: "messages", part: "messages" });
  const show = keyedList(
    element,
    ({ message }) => message.id,
    ({ message }) => messageView(chat, message),
  );
  const update = (messages, { status, approvals, tools }) => {
    const rows = conversationRows(messages, status === "running" || status === "waiting", tools, chat.labels);
    for (const row of rows)
      row.approvals = row.message.toolCalls?.some((call) => call.status === "running") ? approvals : null;
    show(rows);
  };
  return { element, update };
}

function messageView(chat, { role, origin }) {
  const author = origin ? "from-app" : role;
  const body = role === "assistant" ? assistantMessageView(chat) : userMessageView(chat);
  const name = chat.labels[origin ? "fromApp" : role === "user" ? "you" : "agent"];
  const speaker = h("span", { class: origin ? "muted" : "visually-hidden" }, name);
  const element = h("li", { class: `message ${author}`, part: `message ${author}` }, speaker, body.elements);
  let shown = {};
  let footer;
  const update = (row) => {
    if (isSameRow(row, shown)) return;
    shown = row;
    element.dataset.status = row.message.status;
    body.update(row);
    if (!footer && row.ending !== undefined) element.append((footer = turnFooterView(chat, element)).element);
    footer?.update(row);
  };
  return { element, update };
}

function isSameRow(one, other) {
  return ["message", "isSteer", "ending", "isLatest", "acted", "approvals"].every(
    (field) => one[field] === other[field],
  );
}

function assistantMessageView(chat) {
  const { labels } = chat;
  const prose = h("div", { class: "prose", part: "answer" });
  const calls = h("div", { class: "calls" });
  const showProse = markdownView(prose, labels);
  const showCalls = keyedList(
    calls,
    ({ call }) => call.id,
    ({ call }) => callView(chat, call),
  );
  let showReasoning;
  const update = ({ message, approvals }) => {
    if (message.reasoning) showReasoning ??= reasoningView(prose, labels);
    showReasoning?.(message);
    showProse(message.text);
    showCalls(
      message.toolCalls.map((call) => ({ call, status: callStatus(call, message.turnId, approvals ?? []) })),
    );
  };
  return { elements: [prose, calls], update };
}

/** It goes before `next`, and is open while the model has said nothing else. */
function reasoningView(next, labels) {
  const [label, thought] = [h("span"), h("p", { dir: "auto" })];
  const element = h(
    "details",
    { class: "reasoning", part: "reasoning" },
    h("summary", {}, label, icon("chevron")),
    thought,
  );
  next.before(element);
  let wasThinking = false;
  return ({ status, text, reasoning, toolCalls }) => {
    const thinking = status === "streaming" && !text && !toolCalls.length;
    if (thinking !== wasThinking) element.open = wasThinking = thinking;
    setText(label, thinking ? labels.thinking : labels.reasoning);
    setText(thought, reasoning);
    element.hidden = !reasoning;
  };
}
