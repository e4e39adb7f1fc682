// Attachments: what a message may carry, and the buttons that download stored files.

import { h, icon } from "./dom.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGES = 8;
const MAX_IMAGE_MIB = 5;
const MAX_ALL_IMAGES_MIB = 10;
const MAX_FILES = 20;
const MAX_FILE_MIB = 32;
const DOWNLOAD_URL_LIFE_MS = 60_000;

/** Images go inside the message, and anything else is uploaded. The gateway decides what each really is. */
export const isImage = (attachment) =>
  typeof attachment === "string" || IMAGE_TYPES.includes(attachment.type);

/** Why a message that has `others` cannot take this file too, or null. */
export function problemOf(file, others) {
  const alike = [file, ...others.filter((other) => isImage(other) === isImage(file))];
  const [most, mostMib] = isImage(file) ? [MAX_IMAGES, MAX_IMAGE_MIB] : [MAX_FILES, MAX_FILE_MIB];
  const bytes = alike.reduce((sum, each) => sum + (each.size ?? (each.length * 3) / 4), 0);
  if (!file.size) return `${file.name} is empty.`;
  if (file.size > mostMib * 2 ** 20) return `${file.name} is over ${mostMib} MiB.`;
  if (alike.length > most) return `A message takes at most ${most} ${isImage(file) ? "images" : "files"}.`;
  if (isImage(file) && bytes > MAX_ALL_IMAGES_MIB * 2 ** 20)
    return `With ${file.name}, the images would be over ${MAX_ALL_IMAGES_MIB} MiB together.`;
  return null;
}

export function filesView(download) {
  const element = h("div", { class: "files", hidden: true });
  const button = (file) =>
    h(
      "button",
      { class: "button", "aria-label": `Download ${file.filename}`, onclick: () => download(file) },
      icon("attach"),
      h("span", { dir: "auto" }, file.filename),
    );
  let shown;
  const update = (files) => {
    if (files === shown) return;
    shown = files;
    element.replaceChildren(...(files ?? []).map(button));
    element.hidden = !files;
  };
  return { element, update };
}

export function saveAs(blob, filename) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFE_MS);
}
