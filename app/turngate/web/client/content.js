// Text, images and files, to and from the content parts of the API.

import { TurngateError } from "./errors.js";
import { resultText } from "./tools/results.js";

/** @import * as T from "./client.js" */

export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;

/** @param {unknown} result @returns {Promise<string | T.ContentPart[]>} */
export async function resultContent(result) {
  const items = [result].flat();
  if (!items.some((item) => item instanceof Blob)) return resultText(result);
  return Promise.all(
    items.map((item) => (item instanceof Blob ? inlinePart(item) : textPart(resultText(item)))),
  );
}

/** @param {string | T.ContentPart[]} input @param {(Blob | string)[]} images @param {T.StoredFile[]} files */
export async function inputWithAttachments(input, images, files) {
  if (!images.length && !files.length) return input;
  const parts = typeof input !== "string" ? input : input.trim() ? [textPart(input)] : [];
  return [...parts, ...(await Promise.all(images.map(inlinePart))), ...files.map(filePart)];
}

/** @param {string} text @returns {T.ContentPart} */
function textPart(text) {
  return { type: "text", text };
}

/** The gateway reads only the id. The rest shows the file while the input is being sent.
 * @param {T.StoredFile} file @returns {T.ContentPart} */
function filePart({ fileId, filename, mediaType, size }) {
  return { type: "file", file: { file_id: fileId, filename, media_type: mediaType, size } };
}

/** @param {Blob | string} blob @returns {Promise<T.ContentPart>} */
async function inlinePart(blob) {
  if (typeof blob === "string") return { type: "image_url", image_url: { url: blob } };
  if (blob.size > MAX_MESSAGE_BYTES)
    throw new TurngateError("too_large", `a file of ${blob.size} bytes is too big to send`);
  const bytes = new Uint8Array(await blob.arrayBuffer());
  const chunk = 0x8000; // as many arguments as every engine accepts
  let binary = "";
  for (let start = 0; start < bytes.length; start += chunk)
    binary += String.fromCharCode(...bytes.subarray(start, start + chunk));
  const url = `data:${blob.type};base64,${btoa(binary)}`;
  if (blob.type.startsWith("image/") && blob.type !== "image/svg+xml") return inlinePart(url);
  return { type: "file", file: { filename: nameOf(blob), file_data: url } };
}

/** @param {Blob} blob */
export function nameOf(blob) {
  return "name" in blob ? String(blob.name) : "file";
}

/** @param {unknown} content @returns {Pick<T.Message, "text" | "images" | "files">} */
export function splitContent(content) {
  /** @type {T.ContentPart[]} */
  const parts = Array.isArray(content) ? content : [textPart(String(content ?? ""))];
  const text = parts.flatMap((part) => (part?.type === "text" ? [part.text] : [])).join("\n");
  const images = parts.flatMap((part) => (part?.type === "image_url" ? [part.image_url?.url] : []));
  const files = parts.flatMap((part) => {
    if (part?.type !== "file") return [];
    const { file_id = "", filename = "file", media_type = "", size = 0 } = part.file ?? {};
    return [{ fileId: file_id, filename, mediaType: media_type, size }];
  });
  return { text, images, ...(files.length > 0 && { files }) };
}
