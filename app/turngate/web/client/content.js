// Text and images, to and from the content parts of the API.

import { TurngateError } from "./errors.js";
import { resultText } from "./results.js";

/** @import * as T from "./client.js" */

export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;

/** @param {unknown} result @returns {Promise<string | T.ContentPart[]>} */
export async function resultContent(result) {
  const items = [result].flat();
  if (!items.some((item) => item instanceof Blob)) return resultText(result);
  return Promise.all(
    items.map((item) => (item instanceof Blob ? imagePart(item) : textPart(resultText(item)))),
  );
}

/** @param {string | T.ContentPart[]} input @param {(Blob | string)[]} images */
export async function inputWithImages(input, images) {
  if (!images.length) return input;
  const parts = typeof input !== "string" ? input : input.trim() ? [textPart(input)] : [];
  return [...parts, ...(await Promise.all(images.map(imagePart)))];
}

/** @param {string} text @returns {T.ContentPart} */
function textPart(text) {
  return { type: "text", text };
}

/** @param {Blob | string} image @returns {Promise<T.ContentPart>} */
async function imagePart(image) {
  if (typeof image === "string") return { type: "image_url", image_url: { url: image } };
  if (image.size > MAX_MESSAGE_BYTES)
    throw new TurngateError("too_large", `an image of ${image.size} bytes is too big to send`);
  const bytes = new Uint8Array(await image.arrayBuffer());
  const chunk = 0x8000; // as many arguments as every engine accepts
  let binary = "";
  for (let start = 0; start < bytes.length; start += chunk)
    binary += String.fromCharCode(...bytes.subarray(start, start + chunk));
  return imagePart(`data:${image.type};base64,${btoa(binary)}`);
}

/** @param {unknown} content */
export function splitContent(content) {
  /** @type {T.ContentPart[]} */
  const parts = Array.isArray(content) ? content : [textPart(String(content ?? ""))];
  const images = parts.flatMap((part) => (part?.type === "image_url" ? [part.image_url?.url] : []));
  return { text: parts.flatMap((part) => (part?.type === "text" ? [part.text] : [])).join("\n"), images };
}
