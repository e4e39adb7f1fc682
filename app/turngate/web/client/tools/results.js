// Turning whatever a tool returns or throws into text. The tool has run by then, so nothing here fails.

import { writeJson } from "../json.js";

/** @param {unknown} value */
export function resultText(value) {
  return typeof value === "string" ? value : (writeJson(toData(value)) ?? "Done.");
}

/** @param {unknown} thrown */
export function errorText(thrown) {
  const { message } = Object(thrown);
  if (typeof message === "string" && message) return message;
  return (thrown ?? "") === "" ? "the tool failed" : resultText(thrown);
}

/** A copy that `writeJson` can write. What JSON cannot hold is replaced by the name of its type.
 * @param {any} given @param {unknown[]} parents @returns {any} */
export function toData(given, parents = []) {
  if (parents.includes(given)) return "<cycle: not JSON>";
  const value = orUnreadable(() => (typeof given?.toJSON === "function" ? given.toJSON() : given));
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (typeof value !== "object" || !value) return value;
  return orUnreadable(() => objectData(value, (member) => toData(member, [...parents, given])));
}

/** @param {any} value @param {(member: unknown) => any} convert */
function objectData(value, convert) {
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, convert);
  if (value instanceof Map) {
    const named = [...value.keys()].every((key) => typeof key === "string");
    const entries = Array.from(value, (entry) => entry.map(convert));
    return named ? Object.fromEntries(entries) : entries;
  }
  if (value instanceof Response) return { status: value.status, body: "<Response: not JSON>" };
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (["String", "Number", "Boolean"].includes(type)) return convert(value.valueOf());
  const keys = [...(value instanceof Error ? ["name", "message"] : []), ...Object.keys(value)];
  if (!keys.length && type !== "Object") return `<${type}: not JSON>`;
  return Object.fromEntries(keys.map((key) => [key, orUnreadable(() => convert(value[key]))]));
}

/** A getter or a `toJSON` may throw. @param {() => any} read */
function orUnreadable(read) {
  try {
    return read();
  } catch {
    return "<unreadable: not JSON>";
  }
}
