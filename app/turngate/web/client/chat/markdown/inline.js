// The marks within a block of Markdown. The result is a list of strings and `{tag, attributes, children}`.

import { bareAddress, isSafeAddress, matchAt, readTarget, referenceKey, unescapeMarkdown } from "./links.js";

const MAX_SPAN_DEPTH = 20;
const INLINE_MARK =
  /\\?\n[ \t]*|\\[!-/:-@[-`{-~]|&#?\w{1,8};|`+|\*+|_+|~~+|!?\[|\]|<|(?<![a-z\d])https?:\/\//gi;
const AUTOLINK = /<(?:([a-z][a-z\d+.-]{1,31}:[^<>\0- ]*)|([\w.!#$%&'*+/=?^`{|}~-]+@[a-z\d][a-z\d.-]*))>/iy;
const SPAN_END = {};

export const markdownNode = (tag, children = [], attributes = {}) => ({ tag, attributes, children });

export function parseInline(text, definitions) {
  /** Strings, nodes, runs of `*`, `_` or `~`, the starts of links, and `SPAN_END`. */
  const tokens = [];
  const runs = [];
  const brackets = [];
  /** Links do not nest, so a bracket before the last link opens none. */
  let lastLink = -1;
  /** No text is searched twice for an address, which keeps this linear. */
  let soughtTo = 0;
  let codeEnds;
  let at = 0;

  function closeBracket(index) {
    const opener = brackets.pop();
    const open = opener && (opener.isImage || opener.token > lastLink);
    const target = open && linkTarget(text, opener.at, index, definitions);
    if (!target) return "]";
    pairRuns(runs.splice(opener.runs));
    tokens[opener.token] = { start: linkNode(target, [], opener.isImage) };
    if (!opener.isImage) lastLink = opener.token;
    at = target.end;
    return SPAN_END;
  }

  function readCode(ticks) {
    codeEnds ??= backtickRuns(text);
    const ends = codeEnds.get(ticks) ?? [];
    while (ends.at(-1) < at) ends.pop();
    if (!ends.length) return ticks;
    const code = text.slice(at, ends.at(-1)).replaceAll("\n", " ");
    at = ends.at(-1) + ticks.length;
    const padded = code[0] === " " && code.at(-1) === " " && code.trim();
    return markdownNode("code", [padded ? code.slice(1, -1) : code]);
  }

  function readAutolink(index) {
    const [whole, address, email] = matchAt(AUTOLINK, text, index) ?? [];
    const href = email ? `mailto:${email}` : address;
    if (!href || !isSafeAddress(href)) return "<";
    at = index + whole.length;
    return linkNode({ href }, [address ?? email]);
  }

  function readBareAddress(scheme, index) {
    if (index < soughtTo) return scheme;
    const [href, end] = bareAddress(text, index);
    soughtTo = end;
    if (href.length <= scheme.length || !isSafeAddress(href)) return scheme;
    at = index + href.length;
    return linkNode({ href }, [href]);
  }

  function read(mark, index) {
    if (mark.includes("\n")) {
      if (mark[0] === "\n") tokens.push(tokens.pop().replace(/(?<! ) +$/, ""));
      return markdownNode("br");
    }
    if ("\\&".includes(mark[0])) return unescapeMarkdown(mark);
    if (mark[0] === "`") return readCode(mark);
    if ("*_~".includes(mark[0])) return runs[runs.push(delimiterRun(text, mark, index)) - 1];
    if (mark === "]") return closeBracket(index);
    if (mark === "<") return readAutolink(index);
    if (!mark.endsWith("[")) return readBareAddress(mark, index);
    brackets.push({ token: tokens.length, runs: runs.length, at, isImage: mark[0] === "!" });
    return mark;
  }

  for (let match; (match = matchAt(INLINE_MARK, text, at));) {
    tokens.push(text.slice(at, match.index));
    at = match.index + match[0].length;
    tokens.push(read(match[0], match.index));
  }
  tokens.push(text.slice(at));
  pairRuns(runs);
  return nestTokens(tokens);
}

/** Where each kind of run is, the last one first. */
function backtickRuns(text) {
  const runs = new Map();
  for (const { 0: run, index } of [...text.matchAll(/`+/g)].reverse()) {
    if (!runs.has(run)) runs.set(run, []);
    runs.get(run).push(index);
  }
  return runs;
}

/** An image is only a link to it: loading it would tell its host whatever the model put in the address. */
function linkNode({ href, title }, children, isImage) {
  return markdownNode("a", children, {
    href,
    ...(title && { title }),
    ...(isImage && { class: "image-link" }),
  });
}

function linkTarget(text, start, end, definitions) {
  const inline = text[end + 1] === "(" && readTarget(text, end + 2);
  if (inline && text[inline.end] === ")") return { ...inline, end: inline.end + 1 };
  if (!definitions.size) return null;
  const [reference = "", label] = matchAt(/\[([^[\]]{0,999})\]/y, text, end + 1) ?? [];
  const defined = definitions.get(referenceKey(label || (end - start < 1000 ? text.slice(start, end) : "")));
  return defined && { ...defined, end: end + 1 + reference.length };
}

function delimiterRun(text, mark, index) {
  const before = [...text.slice(Math.max(index - 2, 0), index)].at(-1) ?? " ";
  const [after = " "] = text.slice(index + mark.length, index + mark.length + 2);
  const isPunctuation = (character) => /[\p{P}\p{S}]/u.test(character);
  const flanks = (inner, outer) =>
    /\S/.test(inner) && (!isPunctuation(inner) || /\s/.test(outer) || isPunctuation(outer));
  const [left, right, [sign]] = [flanks(after, before), flanks(before, after), mark];
  return {
    sign,
    length: mark.length,
    unused: mark.length,
    canOpen: left && (sign !== "_" || !right || isPunctuation(before)),
    canClose: right && (sign !== "_" || !left || isPunctuation(after)),
    opens: [],
    closes: 0,
  };
}

/** CommonMark's pairing of emphasis. `floors` remembers where a search failed, which keeps it linear. */
function pairRuns(runs) {
  const openers = [];
  const floors = {};
  for (const run of runs) {
    const least = run.sign === "~" ? 2 : 1;
    const kind = [run.sign, run.canOpen, run.length % 3].join();
    for (let at = openers.length - 1; run.canClose && run.unused >= least; at--) {
      if (at < (floors[kind] ?? 0)) {
        floors[kind] = openers.length;
        break;
      }
      const opener = openers[at];
      const ambiguous =
        least === 1 &&
        (opener.canClose || run.canOpen) &&
        run.length % 3 &&
        (opener.length + run.length) % 3 === 0;
      if (opener.sign !== run.sign || ambiguous) continue;
      const used = Math.min(opener.unused, run.unused, 2);
      opener.opens.push(least === 2 ? "s" : used === 2 ? "strong" : "em");
      run.closes++;
      opener.unused -= used;
      run.unused -= used;
      at = openers.length = opener.unused >= least ? at + 1 : at;
      for (const other in floors) floors[other] = Math.min(floors[other], at);
    }
    if (run.canOpen && run.unused >= least) openers.push(run);
  }
}

function nestTokens(tokens) {
  const open = [markdownNode("")];
  let links = 0;
  const append = (child) => {
    const { children } = open.at(-1);
    if (typeof child === "string" && typeof children.at(-1) === "string")
      children[children.length - 1] += child;
    else if (child) children.push(child);
  };
  // A span that is too deep, or a link in a link, adds its children to the span around it.
  const start = (node) => {
    const flat = open.length > MAX_SPAN_DEPTH || (node.tag === "a" && links > 0);
    if (!flat) append(node);
    open.push(flat ? { children: open.at(-1).children } : node);
    if (open.at(-1).tag === "a") links++;
  };
  const end = () => open.pop().tag === "a" && links--;
  for (const token of tokens) {
    if (token === SPAN_END) end();
    else if (token.start) start(token.start);
    else if (!token.sign) append(token.tag === "a" && links ? token.children[0] : token);
    else {
      for (let count = 0; count < token.closes; count++) end();
      append(token.sign.repeat(token.unused));
      for (const tag of token.opens.reverse()) start(markdownNode(tag));
    }
  }
  return open[0].children;
}
