// Messages to the user: errors, and the dialog.

import { setText } from "../client/chat/dom.js";
import { byId } from "./dom.js";

/** Show a problem under the title; with no text, clear it. */
export function report(text = "") {
  byId("problem").hidden = !text;
  setText(byId("problem-text"), text);
}

/** Run `action` and show its error. */
export async function attempt(action) {
  report();
  try {
    await action();
  } catch (error) {
    // A session that is closed here was left for another, so its failures no longer matter.
    if (error.kind !== "closed") report(error.message);
  }
}

/** Resolves to null if the user cancels. With `value`, asks for text and resolves to it; without, confirms. */
export function ask({ title, text = "", confirm, value }) {
  const dialog = byId("dialog");
  const input = byId("dialog-input");
  setText(byId("dialog-title"), title);
  setText(byId("dialog-text"), text);
  setText(byId("dialog-confirm"), confirm);
  byId("dialog-confirm").classList.toggle("destructive", value === undefined);
  input.hidden = value === undefined;
  input.value = value ?? "";
  dialog.showModal();
  if (!input.hidden) input.select();
  return new Promise((resolve) => {
    byId("dialog-form").onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value);
      dialog.close();
    };
    byId("dialog-cancel").onclick = () => dialog.close();
    dialog.onclose = () => resolve(null);
  });
}

byId("dismiss-problem").onclick = () => report();
