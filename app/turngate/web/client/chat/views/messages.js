// The list of messages, and the assistant's side of it.

import { h, icon, keyedList, setText } from "../dom.js";
import { markdownView } from "../markdown/view.js";
import { callStatus, callView } from "./calls.js";
import { conversationRows } from "./rows.js";
import { turnFooterView } from "./turn-footer.js";
import { userMessageView } from "./user-message.js";

// The browser skips drawing what is out of view, but checks each such element in every frame. So it skips blocks.
const MESSAGES_PER_BLOCK = 20;

export function messagesView(chat) {
  const element = h("div", { class: "messages", part: "messages" });
  const show = keyedList(
    element,
    ([key]) => key,
    () => blockView(chat),
  );
  const keys = new Map();
  let [rows, blocks, shown] = [[], new Map(), {}];
  const update = (messages, state) => {
    const { status, approvals, tools } = state;
    const sameTurns =
      messages.length === rows.length &&
      status === shown.status &&
      approvals === shown.approvals &&
      tools === shown.tools;
    shown = state;
    // While an answer streams, its own row is all that changes.
    const changed = sameTurns && rows.filter((row, at) => row.message !== messages[at]);
    const at = changed?.length === 1 ? rows.indexOf(changed[0]) : -1;
    if (changed?.length === 0) return;
    if (at >= 0 && hasOnlyGrown(rows[at].message, messages[at]))
      return blocks
        .get(keys.get(messages[at].id))
        .updateRow((rows[at] = { ...rows[at], message: messages[at] }));
    rows = conversationRows(messages, status === "running" || status === "waiting", tools, chat.labels);
    for (const row of rows)
      row.approvals = row.message.toolCalls?.some((call) => call.status === "running") ? approvals : null;
    blocks = show(inBlocks(rows, keys));
  };
  return { element, update };
}

/** Each block's key and rows. `keys` has each message's block, so that it stays there when others come or go. */
function inBlocks(rows, keys) {
  const [before, blocks] = [new Map(keys), new Map()];
  keys.clear();
  let key;
  for (const row of rows) {
    const known = before.get(row.message.id);
    if (known && !blocks.has(known)) blocks.set((key = known), []);
    else if (!key || (!known && blocks.get(key).length >= MESSAGES_PER_BLOCK)) blocks.set((key = {}), []);
    blocks.get(key).push(row);
    keys.set(row.message.id, key);
  }
  return [...blocks];
}

function blockView(chat) {
  const element = h("ol", { class: "block" });
  const show = keyedList(
    element,
    ({ message }) => message.id,
    ({ message }) => messageView(chat, message),
  );
  // Once the browser has measured a block, it can skip it while out of view with no jump in the scrolling.
  requestAnimationFrame(() => requestAnimationFrame(() => element.classList.add("measured")));
  let views;
  return {
    element,
    update: ([, rows]) => (views = show(rows)),
    updateRow: (row) => views.get(row.message.id).update(row),
  };
}

function hasOnlyGrown(before, after) {
  return (
    after.status === "streaming" &&
    ["id", "status", "toolCalls"].every((field) => before[field] === after[field])
  );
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
  return ["message", "isSteer", "ending", "isLatest", "mustNotRepeat", "approvals"].every(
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
    const statuses = message.toolCalls.map((call) => callStatus(call, message.turnId, approvals ?? []));
    // The calls after one that needs approval have not begun.
    const isQueued = (at) => statuses[at] === "running" && statuses.slice(0, at).includes("waiting");
    showCalls(message.toolCalls.map((call, at) => ({ call, status: statuses[at], queued: isQueued(at) })));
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
