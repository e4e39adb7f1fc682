// The canvas of the `draw` tool. It shows the conversation's last picture, whichever tab drew it.

import { h } from "../../client/chat/dom.js";
import { byId } from "../dom.js";
import { messagePages } from "../history.js";

export const canvas = byId("canvas");
const pen = canvas.getContext("2d");

/** The last picture's address; or the session's id, if the picture may be in messages that are not loaded. */
let wanted = null;
/** Whether this page has drawn over that picture. */
let drawnOver = false;
let painting = Promise.resolve();

const drawCalls = (messages) =>
  messages.flatMap(({ toolCalls }) => toolCalls).filter(({ name }) => name === "draw");
const lastPicture = (calls) => calls.findLast(({ images }) => images.length)?.images[0];

/** Call this after each change of the conversation. With no session, the canvas is cleared. */
export function followConversation(session, http) {
  const { messages = [], hasEarlier } = session?.getSnapshot() ?? {};
  const calls = drawCalls(messages);
  // What this page has drawn is not in the conversation until its call has ended.
  if (drawnOver && calls.some(({ status }) => status === "running")) return;
  const picture = lastPicture(calls);
  const next = picture ?? (hasEarlier ? session.id : null);
  if (next === wanted && !drawnOver) return;
  [wanted, drawnOver] = [next, false];
  const loading = load(picture ?? (next && earlierPicture(http, session.id)));
  const paint = (image) => {
    if (painting !== mine) return;
    pen.clearRect(0, 0, canvas.width, canvas.height);
    if (image) pen.drawImage(image, 0, 0);
  };
  const mine = (painting = loading.then(paint, () => paint(null)));
}

/** The canvas's context, once the canvas shows what the conversation has drawn so far. */
export async function takePen() {
  for (let awaited; awaited !== painting;) await (awaited = painting);
  drawnOver = true;
  return pen;
}

async function earlierPicture(http, sessionId) {
  for await (const messages of messagePages(http, sessionId)) {
    const picture = lastPicture(drawCalls(messages));
    if (picture) return picture;
  }
}

async function load(source) {
  const src = await source;
  return (
    src &&
    new Promise((resolve, onerror) => {
      const image = h("img", { src, onload: () => resolve(image), onerror });
    })
  );
}
