// The message box: text, images, and the send, steer and stop controls.

import { byId, h, iconButton, isTouchScreen, keyedList } from "./dom.js";
import { report } from "./notices.js";

const MAX_IMAGES = 8;
const MAX_IMAGE_MIB = 5;

/** `send(text, images)` and `steer(text)` resolve to false when the input should go back in the box. */
export function setUpComposer({ send, steer, stop }) {
  const input = byId("input");
  const files = byId("files");
  /** Files, or the `data:` URLs of a message that is being edited. */
  let images = [];
  let busy = false;

  const showImages = keyedList(byId("attachments"), (image) => image, thumbnail);

  function thumbnail(image) {
    const name = image.name ?? "image";
    const src = image instanceof Blob ? URL.createObjectURL(image) : image;
    const remove = iconButton("close", `Remove ${name}`, () => {
      fill(
        input.value,
        images.filter((other) => other !== image),
      );
      input.focus();
    });
    return {
      element: h("li", {}, h("img", { src, alt: name, onload: () => URL.revokeObjectURL(src) }), remove),
    };
  }

  function refresh() {
    const hasText = Boolean(input.value.trim());
    const label = busy ? "Queue" : "Send";
    Object.assign(byId("send"), {
      disabled: !hasText && !images.length,
      title: `${label} (Enter)`,
      ariaLabel: label,
    });
    byId("steer").hidden = !busy || !hasText || images.length > 0;
    if (!busy && document.activeElement === byId("stop")) input.focus();
    byId("stop").hidden = !busy;
  }

  function fill(text, attached) {
    if (input.value !== text) input.value = text;
    images = attached;
    showImages(images);
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    refresh();
  }

  function attach(added) {
    for (const file of added) {
      if (!files.accept.split(",").includes(file.type))
        report(`${file.name} is not a PNG, JPEG, GIF or WebP image.`);
      else if (file.size > MAX_IMAGE_MIB * 2 ** 20) report(`${file.name} is over ${MAX_IMAGE_MIB} MiB.`);
      else if (images.length >= MAX_IMAGES) report(`A message takes at most ${MAX_IMAGES} images.`);
      else fill(input.value, [...images, file]);
    }
  }

  async function submit(action) {
    const [text, attached] = [input.value, images];
    if (!text.trim() && !attached.length) return;
    fill("", []);
    input.focus();
    if (!(await action(text, attached))) putBack(text, attached);
  }

  /** Whatever has been typed since stays, after it. */
  function putBack(text, attached) {
    fill([text, input.value].filter(Boolean).join("\n"), [...attached, ...images]);
  }

  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    submit(send);
  };
  input.oninput = () => fill(input.value, images);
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
