// The message box: text, attachments, and the send, steer and stop controls.

import { attachmentProblem, isImage } from "../attachments.js";
import { withoutRepeats } from "../clicks.js";
import { fitToText, h, icon, iconButton, isSendKey, keyedList, textButton } from "../dom.js";
import { fillLabel } from "../labels.js";

export function composerView(chat) {
  const { labels, outbox } = chat;
  const input = h("textarea", { rows: 1, dir: "auto", part: "input", "aria-label": labels.message });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const list = h("ul", { class: "attachments" });
  const stopTurn = withoutRepeats(() => chat.attempt((session) => session.stop()));
  const send = iconButton("send", labels.send, () => submit(false), "send");
  const stop = iconButton("stop", labels.stop, stopTurn, "stop");
  const steer = textButton(labels.steer, () => submit(true));
  const attachButton = iconButton("attach", labels.attach, () => picker.click(), "attach");
  const slot = h("slot", { name: "controls" });
  const controls = h("div", { class: "controls" }, attachButton, slot, steer, stop, send);
  const element = h("div", { class: "composer", part: "composer" }, list, input, controls, picker);
  const showAttachments = keyedList(list, (each) => each, attachmentView);

  function attachmentView(attachment) {
    const name = attachment.name ?? attachment.filename ?? labels.attachedImage;
    const remove = iconButton("close", fillLabel(labels.remove, { name }), () => {
      change({ attachments: outbox.draft.attachments.filter((other) => other !== attachment) });
      input.focus();
    });
    const label = h("span", { class: "file" }, icon("file"), h("span", { dir: "auto" }, name));
    if (!isImage(attachment)) return { element: h("li", {}, label, remove) };
    const src = attachment instanceof Blob ? URL.createObjectURL(attachment) : attachment;
    const picture = h("img", {
      src,
      alt: name,
      onload: () => URL.revokeObjectURL(src),
      onerror: () => picture.replaceWith(label),
    });
    return { element: h("li", {}, picture, remove) };
  }

  function update() {
    const { text, attachments } = outbox.draft;
    const { busy } = chat;
    const [hasText, label] = [Boolean(text.trim()), busy ? labels.queue : labels.send];
    if (input.value !== text) {
      input.value = text;
      fitToText(input);
    }
    input.placeholder = chat.host.getAttribute("placeholder") ?? labels.placeholder;
    showAttachments(attachments);
    const focused = element.getRootNode().activeElement;
    const disabled = !hasText && !attachments.length;
    Object.assign(send, { disabled, hidden: busy && disabled, title: label, ariaLabel: label });
    // A steer cannot say who wrote it.
    steer.hidden = !busy || !hasText || attachments.length > 0 || !chat.speaksAsUser;
    stop.hidden = !busy;
    if (element.contains(focused) && focused.hidden) chat.focusBox();
  }

  function change(fields) {
    Object.assign(outbox.draft, fields).save();
    update();
  }

  function attach(files) {
    for (const file of files) {
      const problem = attachmentProblem(file, outbox.draft.attachments, labels);
      if (problem) chat.notify(problem, true);
      else change({ attachments: [...outbox.draft.attachments, file] });
    }
  }

  function submit(asSteer) {
    const { text, attachments } = outbox.draft;
    if (!text.trim() && !attachments.length) return;
    Object.assign(outbox.draft, { text: "", attachments: [] });
    chat.send(text, { attachments, steer: asSteer });
    update();
    input.focus();
  }

  input.oninput = () => {
    change({ text: input.value });
    fitToText(input);
  };
  input.onkeydown = (event) => {
    if (event.key === "Escape" && chat.busy && !event.isComposing) {
      event.preventDefault();
      if (!event.repeat) stopTurn();
    }
    if (!isSendKey(event)) return;
    event.preventDefault();
    if (!event.repeat) submit((event.ctrlKey || event.metaKey) && !steer.hidden);
  };
  input.onpaste = ({ clipboardData }) => {
    // Office programs put a picture of the text beside the text.
    if (!clipboardData.getData("text/plain")) attach(clipboardData.files);
  };
  picker.onchange = () => {
    attach(picker.files);
    picker.value = "";
  };
  return { element, input, slot, update, attach };
}
