// Markdown's blocks, by CommonMark with tables. One pass over the lines, with a stack of open containers.

import { readDefinition } from "./links.js";

const MAX_BLOCK_DEPTH = 20;
const MAX_TABLE_COLUMNS = 64;
const FENCE_LINE = /^(?:(`{3,})(?![^`]*`)(?!`)|(~{3,}))(.*)/s;
const ITEM_MARK = /^(?:[-+*]|(\d{1,9})[.)])(?=[ \t]|$)/;

/** What is left of a line. It counts columns, because a tab reaches to the next multiple of four. */
class LineReader {
  column = 0;

  constructor(text) {
    this.rest = text;
  }

  get indent() {
    let column = this.column;
    for (const space of /^[ \t]*/.exec(this.rest)[0]) column += space === " " ? 1 : 4 - (column % 4);
    return column - this.column;
  }

  get text() {
    return this.rest.replace(/^[ \t]+/, "");
  }

  /** Skip so many columns, or with `onlySpace` as many of them as are blank. */
  skip(columns, onlySpace = false) {
    for (; columns > 0 && this.rest; columns--, this.column++) {
      const [first] = this.rest;
      if (onlySpace && first !== " " && first !== "\t") return;
      const width = first === "\t" ? 4 - (this.column % 4) : 1;
      if (width > columns) this.rest = " ".repeat(width - 1) + this.rest.slice(1);
      else {
        this.rest = this.rest.slice(1);
        this.column += width - 1;
        columns -= width - 1;
      }
    }
  }

  skipQuoteMark() {
    if (this.indent > 3 || this.text[0] !== ">") return false;
    this.skip(this.indent + 1);
    this.skip(1, true);
    return true;
  }
}

/** Gives the top-level blocks, each with its `source`, and the definitions of reference links. */
export function parseBlocks(source) {
  const lines = source.replaceAll("\0", "\ufffd").split(/\r\n?|\n/);
  if (!lines.at(-1)) lines.pop();
  const parser = new BlockParser();
  lines.forEach((line, number) => parser.read(new LineReader(line), number));
  const blocks = parser.root.children;
  blocks.forEach((block, at) => (block.source = lines.slice(block.start, blocks[at + 1]?.start).join("\n")));
  return { blocks, definitions: parser.definitions };
}

class BlockParser {
  root = { children: [] };
  definitions = new Map();
  /** The quotes and list items that the last line was in. */
  #open = [this.root];
  /** How many of them this line continues. */
  #depth = 1;
  /** The paragraph, table or code that can take more lines. */
  #leaf = null;
  #number = 0;

  read(line, number) {
    this.#number = number;
    this.#continueContainers(line);
    const fence = this.#continued?.fence;
    if (fence) {
      const closes = line.indent < 4 && line.text.startsWith(fence) && /^(`+|~+)[ \t]*$/.test(line.text);
      line.skip(this.#leaf.indent, true);
      if (!closes) this.#leaf.lines.push(line.rest);
      this.#extend();
      if (closes) this.#leaf = null;
    } else {
      while (line.text && line.indent < 4) {
        if (this.#startLeaf(line)) return;
        if (!this.#startContainer(line)) break;
      }
      this.#addText(line);
    }
  }

  get #continued() {
    return this.#depth === this.#open.length ? this.#leaf : null;
  }

  #continueContainers(line) {
    for (this.#depth = 1; this.#depth < this.#open.length; this.#depth++) {
      const container = this.#open[this.#depth];
      if (container.type === "quote") {
        if (!line.skipQuoteMark()) return;
        for (const outer of this.#open.slice(0, this.#depth + 1)) outer.end = this.#number;
      } else if (line.text ? line.indent < container.indent : !container.children.length) return;
      else line.skip(container.indent, true);
    }
  }

  #startLeaf({ text, indent }) {
    const paragraph = this.#continued?.type === "paragraph" && this.#leaf;
    const [, ticks, tildes, info] = FENCE_LINE.exec(text) ?? [];
    const hashes = /^#{1,6}(?=[ \t]|$)/.exec(text)?.[0];
    if (paragraph && this.#startTable(paragraph, text)) return true;
    if (ticks ?? tildes)
      this.#leaf = this.#add({ type: "code", fence: ticks ?? tildes, info, indent, lines: [] });
    else if (hashes) {
      const title = text
        .slice(hashes.length)
        .trimEnd()
        .replace(/[ \t]#+$/, "");
      this.#add({ type: "heading", level: hashes.length, lines: [title] });
    } else if (paragraph && /^(=+|-+)[ \t]*$/.test(text)) {
      Object.assign(paragraph, { type: "heading", level: text[0] === "=" ? 1 : 2 });
      this.#extend();
      this.#leaf = null;
    } else if (/^(?:-{3,}|\*{3,}|_{3,})$/.test(text.replace(/[ \t]/g, ""))) this.#add({ type: "rule" });
    else return false;
    return true;
  }

  /** A row of dashes makes the line before it the head of a table. */
  #startTable(paragraph, text) {
    const head = paragraph.lines.at(-1);
    if (!/^(?!-[ \t])[-:|][-:| \t]+$/.test(text) || !head.includes("|")) return false;
    const rules = tableCells(text);
    const fits =
      rules.length && rules.length === tableCells(head).length && rules.length <= MAX_TABLE_COLUMNS;
    if (!fits || !rules.every((rule) => /^:?-+:?$/.test(rule))) return false;
    paragraph.lines.pop();
    paragraph.end--;
    if (!paragraph.lines.length) this.#open.at(-1).children.pop();
    this.#leaf = this.#add({ type: "table", rules, lines: [head] });
    this.#leaf.start--;
    return true;
  }

  #startContainer(line) {
    if (this.#depth > MAX_BLOCK_DEPTH) return false;
    if (line.skipQuoteMark()) return this.#enter(this.#add({ type: "quote", children: [] }));
    const [mark, first] = ITEM_MARK.exec(line.text) ?? [];
    if (!mark) return false;
    const empty = !line.text.slice(mark.length).trim();
    if (this.#continued?.type === "paragraph" && (empty || (first && +first !== 1))) return false;
    const width = line.indent + mark.length;
    line.skip(width);
    const gap = empty || line.indent > 4 ? 1 : line.indent;
    line.skip(gap, true);
    const last = this.#open[this.#depth - 1].children.at(-1);
    const list =
      last?.mark === mark.at(-1) ? last : this.#add({ type: "list", mark: mark.at(-1), first, children: [] });
    const item = { type: "item", indent: width + gap, start: this.#number, children: [] };
    list.children.push(item);
    return this.#enter(item);
  }

  #addText(line) {
    const { text, indent } = line;
    const continued = this.#continued;
    if (!text) {
      if (continued?.type !== "code") return this.#closeUnmatched();
      line.skip(4, true);
      continued.lines.push(line.rest);
    } else if (this.#leaf?.type === "paragraph" || (continued?.type === "table" && indent < 4)) {
      this.#leaf.lines.push(line.rest);
      this.#extend();
    } else if (indent >= 4) {
      line.skip(4);
      if (continued?.type !== "code") this.#leaf = this.#add({ type: "code", info: "", lines: [] });
      this.#leaf.lines.push(line.rest);
      this.#extend();
    } else if (readDefinition(text, this.definitions)) this.#add({ type: "definition" });
    else this.#leaf = this.#add({ type: "paragraph", lines: [text] });
  }

  #add(block) {
    this.#closeUnmatched();
    this.#open.at(-1).children.push(Object.assign(block, { start: this.#number, end: this.#number }));
    this.#extend();
    return block;
  }

  #enter(container) {
    this.#closeUnmatched();
    this.#depth = this.#open.push(container);
    this.#extend();
    return true;
  }

  #closeUnmatched() {
    this.#open.length = this.#depth;
    this.#leaf = null;
  }

  /** Each block knows its last line, since a gap between blocks makes their list a loose one. */
  #extend() {
    for (const block of [...this.#open, this.#leaf ?? {}]) block.end = this.#number;
  }
}

export function tableCells(row) {
  const cells = row.trim().split(/(?<!\\)\|/);
  if (!cells[0]) cells.shift();
  if (!cells.at(-1)) cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}
