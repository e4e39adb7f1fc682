// The message box: text, attachments, and the send, steer and stop controls.

import { isImage, problemOf } from "./attachments.js";
import { byId, h, iconButton, isTouchScreen, keyedList } from "./dom.js";
import { report } from "./notices.js";

/** `send(text, attachments)` and `steer(text)` resolve to false when the input should go back in the box. */
export function setUpComposer({ send, steer, stop }) {
  const input = byId("input");
  const files = byId("files");
  /** Files. A message that is being edited has `data:` URLs and stored files instead. */
  let attachments = [];
  let busy = false;

  const showAttachments = keyedList(byId("attachments"), (each) => each, attachmentView);

  function attachmentView(attachment) {
    const name = attachment.name ?? attachment.filename ?? "image";
    const remove = iconButton("close", `Remove ${name}`, () => {
      fill(
        input.value,
        attachments.filter((other) => other !== attachment),
      );
      input.focus();
    });
    const label = h("span", { class: "file-name", dir: "auto" }, name);
    if (!isImage(attachment)) return { element: h("li", {}, label, remove) };
    const src = attachment instanceof Blob ? URL.createObjectURL(attachment) : attachment;
    const onload = () => URL.revokeObjectURL(src);
    const picture = h("img", { src, alt: name, onload, onerror: () => picture.replaceWith(label) });
    return { element: h("li", {}, picture, remove) };
  }

  function refresh() {
    const hasText = Boolean(input.value.trim());
    const label = busy ? "Queue" : "Send";
    Object.assign(byId("send"), {
      disabled: !hasText && !attachments.length,
      title: `${label} (Enter)`,
      ariaLabel: label,
    });
    byId("steer").hidden = !busy || !hasText || attachments.length > 0;
    if (!busy && document.activeElement === byId("stop")) input.focus();
    byId("stop").hidden = !busy;
  }

  function fill(text, attached) {
    if (input.value !== text) input.value = text;
    attachments = attached;
    showAttachments(attachments);
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    refresh();
  }

  function attach(added) {
    for (const file of added) {
      const problem = problemOf(file, attachments);
      if (problem) report(problem);
      else fill(input.value, [...attachments, file]);
    }
  }

  async function submit(action) {
    const [text, attached] = [input.value, attachments];
    if (!text.trim() && !attached.length) return;
    fill("", []);
    input.focus();
    if (!(await action(text, attached))) putBack(text, attached);
  }

  /** Whatever has been typed since stays, after it. */
  function putBack(text, attached) {
    fill([text, input.value].filter(Boolean).join("\n"), [...attached, ...attachments]);
  }

  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    submit(send);
  };
  input.oninput = () => fill(input.value, attachments);
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape" && busy && !event.repeat) stop();
    // A phone's keyboard has no Shift+Enter, so there Enter makes a new line.
    if (event.key !== "Enter" || event.shiftKey || isTouchScreen()) return;
    event.preventDefault();
    submit((event.ctrlKey || event.metaKey) && !byId("steer").hidden ? steer : send);
  };
  input.onpaste = (event) => {
    // Office programs put a picture of the text beside the text.
    if (!event.clipboardData.getData("text/plain")) attach(event.clipboardData.files);
  };
  byId("chat").ondragover = (event) =>
    void (event.dataTransfer.types.includes("Files") && event.preventDefault());
  byId("chat").ondrop = (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    attach(event.dataTransfer.files);
  };
  files.onchange = () => {
    attach(files.files);
    files.value = "";
  };
  byId("attach").onclick = () => files.click();
  byId("steer").onclick = () => submit(steer);
  byId("stop").onclick = () => stop();
  byId("skip").onclick = () => input.focus();

  return {
    putBack,
    setBusy(value) {
      busy = value;
      refresh();
    },
  };
}
