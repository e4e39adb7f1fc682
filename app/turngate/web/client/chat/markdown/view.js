// Showing Markdown while it grows. Elements are changed in place, so a selection or a scrolled block lasts.

import { copyButton, h, keyedList, setText } from "../dom.js";
import { parseBlocks } from "./blocks.js";
import { blockNodes } from "./nodes.js";

/** Returns a function that shows Markdown in `parent`. Only the blocks that changed are parsed in full. */
export function markdownView(parent, labels) {
  const showNodes = nodesView(parent, labels);
  let shown = { blocks: [] };
  return (text) => {
    if (text === shown.text) return;
    const { blocks, definitions } = parseBlocks(text);
    const links = JSON.stringify([...definitions]);
    blocks.forEach((block, at) => {
      const old = shown.blocks[at];
      block.nodes =
        old?.source === block.source && links === shown.links ? old.nodes : blockNodes(block, definitions);
    });
    shown = { text, blocks, links };
    showNodes(blocks.flatMap(({ nodes }) => nodes));
  };
}

function nodesView(parent, labels) {
  const keyOf = ({ tag, attributes }, at) => (tag ? `${at} ${tag} ${JSON.stringify(attributes)}` : at);
  return keyedList(parent, keyOf, (first) => {
    if (typeof first === "string") {
      const element = new Text();
      return { element, update: (text) => setText(element, text) };
    }
    const [element, content = element] = markdownElement(first, labels);
    const showChildren = nodesView(content, labels);
    let shown;
    return { element, update: (node) => node !== shown && showChildren(childrenOf((shown = node))) };
  });
}

/** A link with no words shows its address. */
const childrenOf = ({ tag, attributes, children }) =>
  tag === "a" && !children.length ? [attributes.href] : children;

/** The element, and the one that takes its children if that is another. */
function markdownElement({ tag, attributes }, labels) {
  if (tag === "pre") {
    const code = h("code");
    const header = h(
      "div",
      { class: "code-header" },
      h("span", {}, attributes.language),
      copyButton(labels.copyCode, () => code),
    );
    return [
      h("div", { class: "code", part: "code", dir: "ltr" }, header, h("pre", { tabindex: 0 }, code)),
      code,
    ];
  }
  if (tag === "table") {
    const table = h("table");
    return [h("div", { class: "table", tabindex: 0 }, table), table];
  }
  if (tag === "a")
    return [h("a", { title: attributes.href, ...attributes, target: "_blank", rel: "noopener noreferrer" })];
  if (tag === "input")
    return [h("input", { ...attributes, "aria-label": attributes.checked ? labels.done : labels.toDo })];
  return [h(tag, { ...attributes, dir: /^(p|h\d|[ou]l|blockquote)$/.test(tag) && "auto" })];
}
