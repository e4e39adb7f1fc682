// Markdown outside the chat element, drawn as the element draws it.

import { h } from "../../client/chat/dom.js";
import { DEFAULT_LABELS } from "../../client/chat/labels.js";
import { markdownView } from "../../client/chat/markdown/view.js";
import { PROSE_STYLES } from "../../client/chat/styles/prose.js";

export function adoptProseStyles() {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(PROSE_STYLES);
  document.adoptedStyleSheets = [sheet];
}

export function prose(markdown) {
  const element = h("div", { class: "prose" });
  markdownView(element, DEFAULT_LABELS)(markdown);
  return element;
}
