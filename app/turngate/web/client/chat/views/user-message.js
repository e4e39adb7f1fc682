// What the user said, and the box in which they edit it.

import { attachedView, attachmentsOf } from "../attachments.js";
import { fitToText, h, iconButton, isSendKey, showText, textButton } from "../dom.js";

export function userMessageView(chat) {
  const { labels } = chat;
  const bubble = h("p", { class: "bubble", part: "bubble", dir: "auto" });
  const note = h("p", { class: "muted" });
  const attached = attachedView(chat, labels.attachedImage);
  const edit = iconButton("edit", labels.editMessage, () => openEditor(chat, message, line).focus(), "edit");
  const cancel = iconButton("close", labels.cancelMessage, () => chat.cancel(message), "cancel");
  const line = h("div", { class: "said" }, edit, cancel, bubble);
  let message;
  const update = (row) => {
    ({ message } = row);
    showText(bubble, message.text);
    showText(note, row.isSteer ? labels.steered : message.status !== "done" && labels[message.status]);
    attached.update(message);
    // A steer is part of a turn, so to replace it would drop that turn's question.
    edit.hidden = message.status !== "done" || row.isSteer || Boolean(message.origin) || !message.turnId;
    cancel.hidden = message.status !== "queued";
    const wasOpen = !edit.hidden && !chat.readonly && message.turnId in chat.outbox.draft.edits;
    if (wasOpen && !line.hidden) openEditor(chat, message, line);
  };
  return { elements: [attached.element, line, note], update };
}

/** Put an editor after `line`, which is hidden meanwhile. Returns its text box. */
function openEditor(chat, message, line) {
  const { labels, outbox } = chat;
  const box = h("textarea", {
    rows: 1,
    dir: "auto",
    "aria-label": labels.editMessage,
    oninput: () => {
      outbox.draft.edits[message.turnId] = box.value;
      outbox.draft.save();
      fitToText(box);
    },
  });
  const close = () => {
    delete outbox.draft.edits[message.turnId];
    outbox.draft.save();
    editor.remove();
    line.hidden = false;
    line.firstChild.focus();
  };
  const save = () => {
    if (!box.value.trim() && !attachmentsOf(message).length) return;
    close();
    chat.focusBox();
    chat.send(box.value, { attachments: attachmentsOf(message), replaces: message.turnId });
  };
  const buttons = h(
    "div",
    { class: "buttons" },
    h("span", { class: "muted" }, labels.editWarning),
    textButton(labels.cancel, close),
    textButton(labels.send, save, "primary"),
  );
  const editor = h("div", { class: "editor", part: "editor" }, box, buttons);
  box.onkeydown = (event) => {
    const action = isSendKey(event) ? save : event.key === "Escape" && !event.isComposing && close;
    if (!action) return;
    event.preventDefault();
    if (!event.repeat) action();
  };
  line.hidden = true;
  line.after(editor);
  box.value = outbox.draft.edits[message.turnId] ?? message.text;
  // An editor that reopens with its message is in the page only once the whole list is drawn.
  queueMicrotask(() => fitToText(box));
  return box;
}
