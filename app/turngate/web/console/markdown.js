// The Markdown that models write, as elements. HTML stays text, and images are not loaded.

import { h, icon, iconButton, keyedList, setText } from "./dom.js";

const FENCE = /^( {0,8})(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^#{1,6} +(.*)/;
const RULE = /^(?:-{3,}|\*{3,}|_{3,}) *$/;
const ITEM = /^( {0,24})(?:[-*+]|(\d{1,9})[.)]) +(.*)/;
const TABLE_RULE = /^\|[-:| ]+$/;
// Every span has a bounded length, so that text full of unclosed marks still renders in linear time.
const SPAN = new RegExp(
  [
    /`(?<code>[^`\n]{1,500})`/,
    /\*\*(?<strong>[^*\s][^\n]{0,500}?)\*\*/,
    /(?<![\w*])\*(?<em>[^*\s][^*\n]{0,500})(?<!\s)\*(?![\w*])/,
    /(?<!\w)_(?<under>[^_\s][^_\n]{0,500})(?<!\s)_(?!\w)/,
    /~~(?<struck>[^~\s][^~\n]{0,500})~~/,
    /(?<bare>https?:\/\/[^\s<>()`*"]{0,2000}[\w/=#-])/,
    /\[(?<label>[^[\]\n]{1,300})\]\((?<href>https?:\/\/[^\s()]{1,2000})\)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);
const COPIED_MS = 1500;

/** Returns a function that shows Markdown in `parent`, rebuilding only the blocks that changed. */
export function markdownView(parent) {
  const show = keyedList(
    parent,
    ({ kind, lines, language }, index) => `${index} ${kind} ${kind === "code" ? language : lines.join("\n")}`,
    (block) => (block.kind === "code" ? codeView(block) : { element: RENDER[block.kind](block.lines) }),
  );
  return (text) => show(splitBlocks(text));
}

function splitBlocks(text) {
  const blocks = [];
  let open = null;
  for (const line of text.split(/\r?\n/)) {
    if (open?.kind === "code") {
      const mark = line.trim();
      if (mark.startsWith(open.fence) && /^(`+|~+)$/.test(mark)) open = null;
      else open.lines.push(line.startsWith(open.indent) ? line.slice(open.indent.length) : line);
      continue;
    }
    const [, indent, fence, language] = FENCE.exec(line) ?? [];
    if (fence) {
      blocks.push((open = { kind: "code", indent, fence, language: language.trim(), lines: [] }));
    } else if (!line.trim()) {
      open = null;
    } else {
      const kind = kindOf(line, open);
      if (open?.kind !== kind || kind === "heading" || kind === "rule")
        blocks.push((open = { kind, lines: [] }));
      open.lines.push(line);
    }
  }
  return blocks;
}

function kindOf(line, open) {
  if (HEADING.test(line)) return "heading";
  if (RULE.test(line)) return "rule";
  if (ITEM.test(line) || (open?.kind === "list" && line.startsWith(" "))) return "list";
  if (line.startsWith("|")) return "table";
  return line.startsWith("> ") || line === ">" ? "quote" : "paragraph";
}

const RENDER = {
  paragraph: (lines) => h("p", { dir: "auto" }, inlineMarkdown(lines.join("\n"))),
  heading: ([line]) => h("h3", { dir: "auto" }, inlineMarkdown(HEADING.exec(line)[1])),
  rule: () => h("hr"),
  quote: (lines) => h("blockquote", {}, inlineMarkdown(lines.map((line) => line.slice(2)).join("\n"))),
  list,
  table,
};

function list(lines) {
  const levels = [];
  for (const line of lines) {
    const [, indent, number, text] = ITEM.exec(line) ?? [];
    if (indent === undefined) {
      levels.at(-1).element.lastChild.append("\n", h("span", {}, inlineMarkdown(line.trim())));
      continue;
    }
    while (levels.length > 1 && indent.length < levels.at(-1).depth) levels.pop();
    if (!levels.length || indent.length > levels.at(-1).depth) {
      const element = h(number ? "ol" : "ul", { start: number });
      levels.at(-1)?.element.lastChild.append(element);
      levels.push({ element, depth: indent.length });
    }
    levels.at(-1).element.append(h("li", { value: number }, inlineMarkdown(text)));
  }
  return levels[0].element;
}

function table(lines) {
  const [head, rule = "", ...body] = lines;
  if (!TABLE_RULE.test(rule)) return RENDER.paragraph(lines);
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const cell = (tag, text) => h(tag, {}, inlineMarkdown(text.trim().replaceAll("\\|", "|")));
  const row = (tag, line) =>
    h(
      "tr",
      {},
      cells(line).map((text) => cell(tag, text)),
    );
  return h(
    "div",
    { class: "table" },
    h(
      "table",
      {},
      row("th", head),
      body.map((line) => row("td", line)),
    ),
  );
}

/** Text and elements for the marks within a line. */
export function inlineMarkdown(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(end, match.index), span(match.groups));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function span({ code, strong, under, em = under, struck, bare, label = bare, href = bare }) {
  if (code) return h("code", {}, code);
  if (href) return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
  return h(strong ? "strong" : em ? "em" : "del", {}, inlineMarkdown(strong ?? em ?? struck));
}

function codeView({ language }) {
  const code = h("code");
  const copy = iconButton("copy", "Copy the code", async () => {
    // The clipboard is closed to pages on plain HTTP; selected text is one keystroke from it.
    if (!navigator.clipboard) return getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(code.textContent);
    copy.replaceChildren(icon("check"));
    setTimeout(() => copy.replaceChildren(icon("copy")), COPIED_MS);
  });
  return {
    element: h(
      "div",
      { class: "code" },
      h("header", {}, h("span", {}, language || "text"), copy),
      h("pre", {}, code),
    ),
    update: ({ lines }) => setText(code, lines.join("\n")),
  };
}
