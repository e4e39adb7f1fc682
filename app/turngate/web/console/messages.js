// The conversation's messages and tool calls.

import { approvalsView } from "./approvals.js";
import { filesView } from "./attachments.js";
import {
  badge,
  byId,
  previewOf,
  h,
  icon,
  iconButton,
  keyedList,
  setBadge,
  setText,
  valueBlock,
} from "./dom.js";
import { markdownView } from "./markdown.js";

const CALL_BADGES = {
  running: ["Running", "busy"],
  approval: ["Needs approval", "warn"],
  done: ["Done", "good"],
  error: ["Failed", "bad"],
};
const UNFINISHED_LABELS = {
  length: "The answer was cut off at the model's limit",
  content_filter: "The model's provider stopped this answer",
};
const AUTHORS = { user: "You:", "from-app": "Note from the application", assistant: "Agent:" };
const UNSTARTED_LABELS = { sending: "Sending…", queued: "Queued" };

/** Returns a function that shows a snapshot.
 * `actions` has `edit(message)`, `cancel(message)`, `download(file)` and `decide`. */
export function conversationView(actions) {
  const showMessages = keyedList(
    byId("messages"),
    ({ message }) => message.id,
    ({ message }) => messageView(message.origin ? "from-app" : message.role, actions),
  );
  const showApprovals = approvalsView(actions.decide, actions.offersAlways);
  const showScheduled = keyedList(
    byId("scheduled"),
    ({ turnId }) => turnId,
    (turn) => scheduledView(turn, actions),
  );
  return ({ messages, approvals, scheduledTurns }) => {
    showScheduled(scheduledTurns);
    byId("scheduled").hidden = !scheduledTurns.length;
    showMessages(messages.map((message) => ({ message, approvals })));
    showApprovals(approvals);
  };
}

function scheduledView(turn, actions) {
  const time = h("time", { datetime: turn.runAt }, new Date(turn.runAt).toLocaleString());
  const cancel = iconButton("close", "Cancel this scheduled turn", () => actions.cancel(turn));
  return { element: h("li", {}, h("span", {}, "A turn is scheduled for ", time), cancel) };
}

/** @param {"user" | "from-app" | "assistant"} author */
function messageView(author, actions) {
  const body = author === "assistant" ? assistantBody(actions) : userBody(actions);
  const ending = h("p", { class: "ending" });
  const speaker = h("span", { class: author === "from-app" ? "author" : "visually-hidden" }, AUTHORS[author]);
  const element = h("li", { class: `message ${author}` }, speaker, body.elements, ending);
  let shown = {};
  const update = ({ message, approvals }) => {
    if (message === shown.message && approvals === shown.approvals) return;
    shown = { message, approvals };
    element.dataset.status = message.status;
    body.update(message, approvals);
    setText(ending, endingText(message));
    ending.classList.toggle(
      "failed",
      message.stopReason === "error" || message.finishReason in UNFINISHED_LABELS,
    );
    ending.hidden = !ending.textContent;
  };
  return { element, update };
}

function endingText({ stopReason, error, finishReason, finishDetail, status }) {
  if (stopReason) return stopReason === "error" ? `The turn failed: ${error}` : "Stopped";
  const unfinished = UNFINISHED_LABELS[finishReason];
  return unfinished
    ? [unfinished, finishDetail].filter(Boolean).join(": ")
    : (UNSTARTED_LABELS[status] ?? "");
}

function userBody(actions) {
  let current;
  const bubble = h("p", { class: "bubble", dir: "auto" });
  const edit = iconButton("edit", "Edit in a fork", () => actions.edit(current));
  const cancel = iconButton("close", "Cancel this message", () => actions.cancel(current));
  const images = imagesView("An image that the user attached");
  const files = filesView(actions.download);
  const update = (message) => {
    current = message;
    setText(bubble, message.text);
    bubble.hidden = !message.text;
    bubble.classList.toggle("command", message.text.startsWith("/call "));
    edit.hidden = message.status !== "done" || message.origin === "app";
    cancel.hidden = message.status !== "queued";
    images.update(message.images);
    files.update(message.files);
  };
  return {
    elements: [images.element, files.element, h("div", { class: "user-input" }, edit, cancel, bubble)],
    update,
  };
}

function assistantBody(actions) {
  const thought = h("p", { dir: "auto" });
  const label = h("span");
  const reasoning = h(
    "details",
    { class: "reasoning" },
    h("summary", {}, icon("chevron", "chevron"), label),
    thought,
  );
  const prose = h("div", { class: "prose" });
  const calls = h("div", { class: "calls" });
  const showProse = markdownView(prose);
  const showCalls = keyedList(
    calls,
    ({ call }) => call.id,
    (item) => callView(item, actions),
  );
  let wasThinking = false;
  const update = (message, approvals) => {
    const thinking = message.status === "streaming" && !message.text && !message.toolCalls.length;
    if (thinking !== wasThinking) reasoning.open = wasThinking = thinking;
    setText(label, thinking ? "Thinking" : "Reasoning");
    setText(thought, message.reasoning);
    showProse(message.text);
    const asks = (call) =>
      approvals.some(({ turnId, callId }) => turnId === message.turnId && callId === call.id);
    showCalls(
      message.toolCalls.map((call) => ({
        call,
        status: call.status === "running" && asks(call) ? "approval" : call.status,
      })),
    );
    reasoning.hidden = !message.reasoning;
    prose.hidden = !message.text;
    calls.hidden = !message.toolCalls.length;
  };
  return { elements: [reasoning, prose, calls], update };
}

function callView({ call: { name } }, actions) {
  const preview = h("code", { class: "preview" });
  const state = badge(CALL_BADGES.running);
  const fields = h("dl");
  const images = imagesView(`An image that ${name} returned`);
  const files = filesView(actions.download);
  const summary = h(
    "summary",
    {},
    icon("tool"),
    h("code", { class: "name" }, name),
    preview,
    state,
    icon("chevron", "chevron"),
  );
  const field = (term, value) =>
    value == null || value === "" ? [] : [h("dt", {}, term), h("dd", {}, valueBlock(value))];
  let shown;
  const update = ({ call, status }) => {
    setBadge(state, CALL_BADGES[status]);
    if (call === shown) return;
    shown = call;
    setText(preview, call.args == null ? "" : previewOf(call.args));
    fields.replaceChildren(
      ...field("Arguments", call.args),
      ...field("Result", call.result),
      ...field("Details", call.details),
    );
    images.update(call.images);
    files.update(call.files);
  };
  return {
    element: h("div", { class: "call" }, h("details", {}, summary, fields), images.element, files.element),
    update,
  };
}

function imagesView(alt) {
  const element = h("div", { class: "images", hidden: true });
  let shown;
  const update = (urls) => {
    if (urls === shown) return;
    shown = urls;
    element.replaceChildren(...urls.map((src) => h("img", { src, alt })));
    element.hidden = !urls.length;
  };
  return { element, update };
}
