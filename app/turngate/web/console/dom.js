// Building the page. Strings only ever become text nodes: nothing in the console parses HTML.

import { h, isTouchScreen, setText } from "../client/chat/dom.js";

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

export const isShown = (id) => byId(id).offsetParent !== null;

/** Not on a phone, where focus would raise the keyboard over the conversation. */
export function focusMessageBox() {
  if (!isTouchScreen()) byId("conversation").focus();
}

export function spriteIcon(name, className = "") {
  const svg = document.createElementNS(SVG, "svg");
  const use = svg.appendChild(document.createElementNS(SVG, "use"));
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("class", className);
  svg.setAttribute("aria-hidden", "true");
  return svg;
}

export function setBadge(element, [text, tone]) {
  setText(element, text);
  element.dataset.tone = tone;
  return element;
}

export const badge = (label) => setBadge(h("span", { class: "badge" }), label);

export const note = (text) => text && h("p", { class: "note" }, text);

export const tag = (text) => text && h("span", { class: "tag" }, text);

/** A table's row. `cell` is "th" or "td". */
export const tableRow = (cell, contents) =>
  h(
    "tr",
    {},
    contents.map((content) => h(cell, {}, content)),
  );

/** Run `refresh`, which must not throw, every `interval` ms while the page is in view. */
export function poll(refresh, interval) {
  setTimeout(async () => {
    if (!document.hidden) await refresh();
    poll(refresh, interval);
  }, interval);
}
