// A block of Markdown as a tree of the elements that show it. HTML in it stays text.

import { tableCells } from "./blocks.js";
import { markdownNode, parseInline } from "./inline.js";
import { unescapeMarkdown } from "./links.js";

const MAX_TABLE_CELLS = 20_000;

/** A list of nodes. In a `tight` list, paragraphs are bare text. */
export function blockNodes(block, definitions, tight = false) {
  const inline = (text) => parseInline(text.trim(), definitions);
  const inner = ({ children }, isTight) =>
    children.flatMap((child) => blockNodes(child, definitions, isTight));
  switch (block.type) {
    case "paragraph": {
      const text = block.lines.join("\n");
      const content = inline(block.task ? text.slice(3) : text);
      if (block.task) content.unshift(markdownNode("input", [], block.task));
      return tight ? content : [markdownNode("p", content)];
    }
    case "heading":
      return [markdownNode(`h${block.level}`, inline(block.lines.join("\n")))];
    case "rule":
      return [markdownNode("hr")];
    case "quote":
      return [markdownNode("blockquote", inner(block))];
    case "code": {
      const lines = block.fence ? block.lines : block.lines.slice(0, block.end - block.start + 1);
      const [language] = unescapeMarkdown(block.info).trim().split(/\s/);
      return [markdownNode("pre", [lines.join("\n")], { language })];
    }
    case "list": {
      const isTight = !hasGaps(block) && !block.children.some(hasGaps);
      const items = block.children.map((item) => markdownNode("li", inner(withTask(item), isTight)));
      const start = block.first && +block.first !== 1 ? { start: String(+block.first) } : {};
      return [markdownNode(block.first ? "ol" : "ul", items, start)];
    }
    case "table":
      return tableNodes(block, inline);
    default:
      return [];
  }
}

function hasGaps({ children }) {
  const lastLine = (block) => (block.type === "list" ? block.children.at(-1) : block).end;
  return children.some((child, at) => at > 0 && child.start > lastLine(children[at - 1]) + 1);
}

function withTask(item) {
  const [first] = item.children;
  const box = first?.type === "paragraph" && /^\[([ x])\] /i.exec(first.lines[0]);
  if (box) first.task = { type: "checkbox", disabled: true, checked: box[1] !== " " };
  return item;
}

/** Short rows are filled up, so a few bytes could make very many cells. Rows over the limit stay text. */
function tableNodes({ rules, lines: [head, ...body] }, inline) {
  const sides = rules.map((rule) =>
    rule.endsWith(":") ? (rule[0] === ":" ? "center" : "right") : rule[0] === ":" && "left",
  );
  const row = (tag, line) => {
    const cells = tableCells(line);
    return markdownNode(
      "tr",
      sides.map((side, at) => markdownNode(tag, inline(cells[at] ?? ""), side ? { class: side } : {})),
    );
  };
  const rest = body.splice(MAX_TABLE_CELLS / rules.length);
  const parts = [markdownNode("thead", [row("th", head)])];
  if (body.length)
    parts.push(
      markdownNode(
        "tbody",
        body.map((line) => row("td", line)),
      ),
    );
  return [markdownNode("table", parts), ...(rest.length ? [markdownNode("p", inline(rest.join("\n")))] : [])];
}
