// Where Markdown's links lead, and the escapes that their addresses share with text.

const MAX_ADDRESS_LENGTH = 4096;
const MAX_ADDRESS_BRACKETS = 32;
const LINK_SCHEMES = ["http:", "https:", "mailto:", "tel:"];
const LINK_TITLE = /[ \t\n]+(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|\(((?:\\.|[^()\\])*)\))/sy;
/** The names that models write. HTML's whole list has over two thousand. */
const NAMED_ENTITIES = new Map(
  (
    "amp& lt< gt> quot\" apos' nbsp\u00a0 copy© reg® trade™ mdash— ndash– hellip… lsquo‘ rsquo’ ldquo“ rdquo” " +
    "laquo« raquo» times× divide÷ plusmn± deg° middot· bull• larr← rarr→ le≤ ge≥ ne≠ euro€ pound£ yen¥ sect§"
  )
    .split(" ")
    .map((entry) => [entry.slice(0, -1), entry.at(-1)]),
);

/** Undo backslashes and entities. */
export function unescapeMarkdown(text) {
  return text.replace(
    /\\([!-/:-@[-`{-~])|&(?:#(\d{1,7}|x[\da-f]{1,6})|(\w{2,8}));/gi,
    (whole, escaped, digits, name) => {
      if (!digits) return escaped ?? NAMED_ENTITIES.get(name) ?? whole;
      const code = Number(`0${digits}`);
      return code > 0 && code <= 0x10ffff ? String.fromCodePoint(code).toWellFormed() : "\ufffd";
    },
  );
}

/** False for an address that would run a script or open a file. */
export function isSafeAddress(href) {
  const base = "https://page.invalid/";
  return URL.canParse(href, base) && LINK_SCHEMES.includes(new URL(href, base).protocol);
}

export const referenceKey = (label) => label.trim().replace(/\s+/g, " ").toLowerCase().toUpperCase();

export function matchAt(pattern, text, at) {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The address and title that begin at `at`, and where they end; or null. */
export function readTarget(text, at) {
  at += matchAt(/[ \t\n]*/y, text, at)[0].length;
  const angled = matchAt(/<((?:\\.|[^<>\n\\])*)>/y, text, at);
  let end = angled ? at + angled[0].length : text[at] === "<" ? -1 : plainAddressEnd(text, at);
  if (end < 0) return null;
  const href = unescapeMarkdown(angled?.[1] ?? text.slice(at, end));
  const [titled = "", ...titles] = matchAt(LINK_TITLE, text, end) ?? [];
  end += titled.length;
  end += matchAt(/[ \t\n]*/y, text, end)[0].length;
  return isSafeAddress(href) ? { href, title: unescapeMarkdown(titles.join("")), end } : null;
}

function plainAddressEnd(text, start) {
  let depth = 0;
  let at = start;
  for (; at < text.length && text[at] > " "; at++) {
    if (text[at] === "\\" && text[at + 1] > " ") at++;
    else if (text[at] === "(") depth++;
    else if (text[at] === ")" && !depth--) return at;
    if (depth > MAX_ADDRESS_BRACKETS || at - start > MAX_ADDRESS_LENGTH) return -1;
  }
  return depth ? -1 : at;
}

/** If the line is `[label]: address "title"`, note it in `definitions`. */
export function readDefinition(line, definitions) {
  const [head, label = ""] = /^\[((?:\\.|[^[\]\\]){1,999})\]:(?=.*\S)/.exec(line) ?? [];
  const key = referenceKey(label);
  const target = key && readTarget(line, head.length);
  if (!target || target.end < line.length) return false;
  if (!definitions.has(key)) definitions.set(key, target);
  return true;
}

/** The address that is written out at `at`, without the sentence's punctuation; and how far it was sought. */
export function bareAddress(text, at) {
  const [run] = matchAt(/[^\s<>`"\\，。、；：！？（）「」“”]{0,4096}/y, text, at);
  let [depth, end, index] = [0, 0, 0];
  for (; index < run.length; index++) {
    if ("([".includes(run[index])) depth++;
    else if (")]".includes(run[index]) && !depth--) break;
    if (!depth && !".,:;!?*_~'".includes(run[index])) end = index + 1;
  }
  return [run.slice(0, end), at + index];
}
