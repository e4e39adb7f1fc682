// What the user said, and the box in which they edit it.

import { attachedView, attachmentsOf } from "./attachments.js";
import { fitToText, h, iconButton, isSendKey, showText, textButton } from "./dom.js";

export function userMessageView(chat) {
  const { labels } = chat;
  const bubble = h("p", { class: "bubble", part: "bubble", dir: "auto" });
  const note = h("p", { class: "muted" });
  const attached = attachedView(chat, labels.attachedImage);
  const edit = iconButton("edit", labels.editMessage, () => openEditor(chat, message, line), "edit");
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
  };
  return { elements: [attached.element, line, note], update };
}

/** Put an editor after `line`, which is hidden meanwhile. */
function openEditor(chat, message, line) {
  const { labels } = chat;
  const box = h("textarea", {
    rows: 1,
    dir: "auto",
    "aria-label": labels.editMessage,
    oninput: () => fitToText(box),
  });
  const close = () => {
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
  box.value = message.text;
  fitToText(box);
  box.focus();
}
