// The part that scrolls: the welcome, the messages, and what the turn is doing.

import { withoutRepeats } from "../clicks.js";
import { h, iconButton, replacingList, showText, textButton } from "../dom.js";
import { fillLabel } from "../labels.js";
import { followEnd } from "../scroll.js";
import { messagesView } from "./messages.js";

export function conversationView(chat) {
  const { labels } = chat;
  const messages = messagesView(chat);
  const suggestions = h("div", { class: "suggestions", part: "suggestions" });
  const greeting = h("slot", { name: "welcome" }, h("p", { class: "greeting" }, labels.welcome));
  const welcome = h("div", { class: "welcome", part: "welcome" }, greeting, suggestions);
  const loadEarlier = () => chat.attempt((session) => session.loadEarlier());
  const earlier = textButton(labels.earlier, loadEarlier, "earlier");
  const activity = h("p", { class: "activity", part: "activity" });
  const scheduled = h("ul", { class: "scheduled" });
  // A live log would be read out token by token. The frame announces each answer once it is whole.
  const log = h(
    "div",
    { role: "log", "aria-live": "off", "aria-label": labels.conversation },
    messages.element,
  );
  const column = h("div", { class: "column" }, welcome, earlier, log, activity, scheduled);
  const scroller = h(
    "div",
    {
      class: "scroller",
      part: "conversation",
      tabindex: 0,
      role: "group",
      "aria-label": labels.conversation,
    },
    column,
  );
  const jumpToEnd = () => {
    scrolling.toEnd();
    chat.focusBox();
  };
  const jump = iconButton("down", labels.toEnd, jumpToEnd, "to-end");
  jump.hidden = true;
  const scrolling = followEnd(scroller, column, (away) => (jump.hidden = !away));

  const suggest = withoutRepeats((text) => {
    chat.focusBox();
    chat.send(text);
  });
  const showSuggestions = replacingList(suggestions, (each) => {
    const { label, text } = typeof each === "string" ? { text: each } : each;
    const onclick = () => suggest(text);
    return h("button", { class: "button", part: "suggestion", dir: "auto", onclick }, label ?? text);
  });
  const showScheduled = replacingList(scheduled, ({ turnId, runAt }) => {
    const cancel = () => chat.attempt((session) => session.stop(turnId));
    const text = fillLabel(labels.scheduled, { time: new Date(runAt).toLocaleString() });
    return h("li", {}, text, iconButton("close", labels.cancelScheduled, cancel, "cancel"));
  });

  let firstId;
  function update() {
    const { state } = chat.connection;
    const unshown = chat.outbox.unshown.map(({ key, text }) => ({
      id: key,
      role: "user",
      status: "sending",
      text,
      images: [],
      origin: chat.host.sendOptions?.origin,
    }));
    const all = unshown.length ? [...state.messages, ...unshown] : state.messages;
    const draw = () => {
      messages.update(all, state);
      earlier.hidden = !state.hasEarlier;
    };
    const anchor = firstId !== all[0]?.id && messages.element.firstChild;
    if (anchor) scrolling.keepPlace(anchor, draw);
    else draw();
    firstId = all[0]?.id;
    welcome.hidden = all.length > 0 || state.connection === "connecting";
    showSuggestions(chat.readonly ? [] : (chat.host.suggestions ?? []));
    showScheduled(state.scheduledTurns);
    showText(activity, state.connection === "open" && chat.activity.line(state, labels));
  }

  return {
    element: h("div", { class: "conversation" }, scroller, jump),
    update,
    toEnd: scrolling.toEnd,
    /** Messages of two sessions may have the same ids. */
    clear: () => messages.update([], chat.connection.state),
    lastAnswer: () =>
      [...(messages.element.lastChild?.lastChild.querySelectorAll(".prose, .ending") ?? [])]
        .map(({ textContent }) => textContent)
        .join(" "),
  };
}
