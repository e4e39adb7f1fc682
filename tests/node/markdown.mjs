// Compares the chat's Markdown with markdown-it's, and prints what differs as JSON.
//   node markdown.mjs cases FILE          the texts in a JSON list
//   node markdown.mjs survive FILE        the same, but only faults and unsafe output are reported
//   node markdown.mjs documents SEED N    generated documents, as models write them
//   node markdown.mjs spans SEED N        runs of inline marks in any order
//   node markdown.mjs noise SEED N        any characters, reported as by survive

import { readFileSync } from "node:fs";
import MarkdownIt from "markdown-it";
import { blockNodes } from "../../app/turngate/web/client/chat/markdown/nodes.js";
import { parseBlocks } from "../../app/turngate/web/client/chat/markdown/blocks.js";

const [mode, argument, count] = process.argv.slice(2);
const reference = new MarkdownIt({ breaks: true });
reference.normalizeLink = reference.normalizeLinkText = (address) => address;
const { escapeHtml } = reference.utils;
const TAGS = /^(p|h[1-6]|hr|br|blockquote|pre|code|[ou]l|li|input|table|thead|tbody|t[rhd]|a|em|strong|s)$/;

function html(node) {
  if (typeof node === "string") return escapeHtml(node);
  const { tag, attributes, children } = node;
  const scheme = tag === "a" ? new URL(attributes.href, "https://page.test/").protocol : "https:";
  if (!TAGS.test(tag) || !/^(https?|mailto|tel):$/.test(scheme)) throw new Error(`unsafe <${tag}> ${scheme}`);
  const inner = children.map(html).join("");
  const { language, class: side, ...others } = attributes;
  if (tag === "pre")
    return `<pre><code${language && ` class="language-${escapeHtml(language)}"`}>${inner}</code></pre>`;
  const listed = Object.entries({ ...others, ...(side && { style: `text-align:${side}` }) });
  const start = `<${tag}${listed.map(([name, value]) => ` ${name}="${escapeHtml(String(value))}"`).join("")}>`;
  return /^(br|hr|input)$/.test(tag) ? start : `${start}${inner}</${tag}>`;
}

function ours(text) {
  const { blocks, definitions } = parseBlocks(text);
  return blocks.flatMap((block) => blockNodes(block, definitions).map(html)).join("");
}

/** Line ends beside tags do not show. */
const shown = (markup) => markup.replace(/\n+(?=<|$)|(?<=>)\n+/g, "");

let state = Number(argument);
const below = (limit) =>
  Math.floor(((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
const pick = (choices) => choices[below(choices.length)];
const some = (most, make) => Array.from({ length: 1 + below(most) }, (_, index) => make(index));

const WORDS = [
  "cat",
  "snake_case_name",
  "2 * 3",
  "a < b",
  "<b>",
  "R&D",
  "&amp;",
  "&#35;",
  "\\*",
  "\\_",
  "é",
  "日本",
  "😀",
  "(so)",
  "[1]",
  "5.",
  "x,",
];
const ADDRESSES = [
  "https://a.test/x",
  "https://a.test/Foo_(bar)",
  "</a b>",
  "/p?q=1&r=2",
  '/t "A title"',
  "/t 'it (is)'",
  "/a\\)b",
  "mailto:a@b.test",
];
const phrase = (depth = 0) => some(3, () => span(depth)).join(pick([" ", " ", ", "]));
function span(depth) {
  const mark = pick(["*", "**", "***", "_", "__", "~~"]);
  if (depth > 1 || below(2)) return pick(WORDS);
  return pick([
    () => mark + phrase(depth + 1) + mark,
    () => mark + phrase(depth + 1) + mark,
    () =>
      pick(["`a*b`", "`` a`b ``", "`[x](y)`", "<https://a.test/_x_>", "<a@b.test>", "[ref]", "[words][Ref]"]),
    () => `[${mark}${pick(WORDS)}${mark} ${pick(WORDS)}](${pick(ADDRESSES)})`,
  ])();
}
const sentence = () => `Say ${phrase()}`;
const prefixed = (text, first, rest) =>
  text
    .split("\n")
    .map((line, at) => (at ? line && rest : first) + line)
    .join("\n");
const blocks = (depth) => some(depth ? 2 : 4, () => block(depth)).join("\n\n");
function block(depth) {
  const leaves = [
    () => some(2, sentence).join(pick(["\n", "  \n", "\\\n"])),
    () => `${"#".repeat(1 + below(6))} ${sentence()}${pick(["", " ##"])}`,
    () => `${sentence()}\n${pick(["===", "---"])}`,
    () =>
      pick([
        "___",
        "_ _ _",
        "```js\nlet a = `*b*`;\n\n\tgo();\n```",
        "~~~\n```\n# no\n~~~",
        "````md x\n```\n````",
      ]),
    () => {
      const [columns, edge] = [2 + below(2), pick(["", "|"])];
      const row = (cell, cells = columns) => edge + Array.from({ length: cells }, cell).join(" | ") + edge;
      const rows = some(2, () => row(() => pick([sentence(), "a \\| b"]), 2 + below(3)));
      return [row(sentence), row(() => pick(["---", ":--", "--:", ":-:"])), ...rows].join("\n");
    },
  ];
  const containers = [
    () => blocks(depth + 1).replace(/^/gm, "> "),
    () => {
      const [bullet, first] = [pick(["-", "*", "+", ".", ")"]), pick([1, 1, 7, 9])];
      const item = (at) => {
        const mark = ".)".includes(bullet) ? `${first + at}${bullet} ` : `${bullet} `;
        const more = below(2) ? pick(["\n", "\n\n"]) + blocks(depth + 1) : "";
        return prefixed(sentence() + more, mark, " ".repeat(mark.length));
      };
      return some(3, item).join(pick(["\n", "\n\n"]));
    },
  ];
  return pick(depth < 2 && below(2) ? containers : leaves)();
}

const MARKS = [
  "*",
  "**",
  "_",
  "__",
  "`",
  "``",
  "[",
  "]",
  "](/u)",
  "\\",
  " ",
  " ",
  "a",
  "b",
  ".",
  "(",
  ")",
  '"',
  "&lt;",
];
const NOISE = [
  ...MARKS,
  ..."\n\n\n\t\r\0>-+#|~:=!<>&;1\ud83d\u2028\u00a0",
  "```",
  "1. ",
  "- ",
  "> ",
  "    ",
  "|-|\n",
  "[a]: ",
  "- [x] ",
  "](javascript:x)",
  "](java&#9;script:x)",
  "<data:x>",
  "http://",
  "&#x",
];
const generators = {
  documents: () => `${blocks(0)}\n\n[ref]: https://a.test/ref "R"`,
  spans: () => `a ${some(14, () => pick(MARKS)).join("")} b`,
  noise: () =>
    some(12, () =>
      some(6, () => pick(NOISE))
        .join("")
        .repeat(below(9) ? 1 : below(60)),
    ).join(""),
};

const differences = [];
const cases = !count && JSON.parse(readFileSync(argument, "utf8"));
for (let index = 0; index < (cases ? cases.length : count) && differences.length < 200; index++) {
  const text = cases ? cases[index] : generators[mode]();
  try {
    const got = shown(ours(text));
    const expected = mode === "noise" || mode === "survive" ? got : shown(reference.render(text));
    if (got !== expected) differences.push({ text, got, expected });
  } catch (error) {
    differences.push({ text, error: error.stack });
  }
}
console.log(
  JSON.stringify(differences.sort((one, other) => one.text.length - other.text.length).slice(0, 20), null, 1),
);
