// Markdown outside the chat element, drawn as the element draws it.

import { DEFAULT_LABELS } from "../../client/chat/labels.js";
import { markdownView } from "../../client/chat/markdown/view.js";
import { h } from "../dom.js";

export function prose(markdown) {
  const element = h("div", { class: "prose" });
  markdownView(element, DEFAULT_LABELS)(markdown);
  return element;
}
