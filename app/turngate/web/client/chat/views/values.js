// A call's arguments and results, for people to read.

import { writeJson } from "../../json.js";
import { h } from "../dom.js";

const MAX_VALUE_DEPTH = 4;
/** Characters that hide text, or change its order. A joiner between emoji or within a word is ordinary. */
const INVISIBLE = /(?![\n\t\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}]/gu;

export const withVisibleMarks = (text) =>
  text.replace(INVISIBLE, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

const isFilled = (value) => typeof value === "object" && value !== null && Object.keys(value).length > 0;

export const valueText = (value) => (typeof value === "string" && value ? value : (writeJson(value) ?? ""));

/** Objects become names and values, arrays become lists, and text is shown without JSON's escapes. */
export function valueView(value, depth = 0) {
  if (!isFilled(value) || depth >= MAX_VALUE_DEPTH)
    return h("span", { class: "value", dir: "auto" }, withVisibleMarks(valueText(value)));
  const inner = (member) => valueView(member, depth + 1);
  if (Array.isArray(value))
    return h(
      "ul",
      { class: "values" },
      value.map((member) => h("li", {}, inner(member))),
    );
  return fieldsView(Object.entries(value).map(([name, member]) => [name, inner(member)]));
}

export function fieldsView(fields) {
  return h(
    "dl",
    { class: "fields" },
    fields.flatMap(([name, content]) => [h("dt", {}, withVisibleMarks(name)), h("dd", {}, content)]),
  );
}
