// Attachments: what a message may carry, and how images and files are shown.

import { MAX_FILE_MIB } from "../session/files.js";
import { h, icon, keyedList } from "./dom.js";
import { fillLabel } from "./labels.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGES = 8;
const MAX_IMAGE_MIB = 5;
const MAX_ALL_IMAGES_MIB = 10;
const MAX_FILES = 20;
const DOWNLOAD_URL_LIFE_MS = 60_000;

/** An attachment is a `File`; or from an earlier message, a `data:` URL or a stored file. */
export const isImage = (attachment) =>
  typeof attachment === "string" || IMAGE_TYPES.includes(attachment.type);

export const attachmentsOf = ({ images, files = [] }) => [...images, ...files];

/** Images go inside the message, and anything else is uploaded. The gateway decides what each really is. */
export async function attachmentOptions(session, attachments) {
  const files = [];
  for (const file of attachments)
    if (!isImage(file)) files.push(file instanceof Blob ? await session.upload(file) : file);
  return { images: attachments.filter(isImage), files };
}

/** Why a message that has `others` cannot take this file too, or null. */
export function attachmentProblem(file, others, labels) {
  const image = isImage(file);
  const alike = [file, ...others.filter((other) => isImage(other) === image)];
  const [most, mostMib] = image ? [MAX_IMAGES, MAX_IMAGE_MIB] : [MAX_FILES, MAX_FILE_MIB];
  const bytes = alike.reduce((sum, each) => sum + (each.size ?? (each.length * 3) / 4), 0);
  const say = (label, limit) => fillLabel(label, { name: file.name, limit });
  if (!file.size) return say(labels.emptyFile);
  if (file.size > mostMib * 2 ** 20) return say(labels.largeFile, mostMib);
  if (alike.length > most) return say(image ? labels.manyImages : labels.manyFiles, most);
  if (image && bytes > MAX_ALL_IMAGES_MIB * 2 ** 20) return say(labels.largeImages, MAX_ALL_IMAGES_MIB);
  return null;
}

/** The images and files of a message or a call. */
export function attachedView(chat, alt) {
  const element = h("div", { class: "attached", part: "attachments" });
  const fileButton = (file) => {
    const label = fillLabel(chat.labels.download, { name: file.filename });
    const onclick = () =>
      chat.attempt(async (session) => saveBlob(await session.download(file.fileId), file.filename));
    return h(
      "button",
      { class: "button file", "aria-label": label, onclick },
      icon("file"),
      h("span", { dir: "auto" }, file.filename),
    );
  };
  // The gateway takes only `data:` URLs, but a runtime's history could hold any.
  const picture = (src) => (src.startsWith("data:image/") ? h("img", { src, alt }) : h("span", {}, alt));
  const show = keyedList(
    element,
    (each, at) => each.fileId ?? at,
    (each) => ({ element: isImage(each) ? picture(each) : fileButton(each) }),
  );
  return { element, update: (holder) => show(attachmentsOf(holder)) };
}

export function saveBlob(blob, filename) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFE_MS);
}
