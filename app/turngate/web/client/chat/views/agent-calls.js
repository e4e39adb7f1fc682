// The commands, edits and plan of an ACP agent. They are calls of its own tools, whose names no page may use.

import { h } from "../dom.js";
import { diffRuns } from "./diff.js";
import { withVisibleMarks } from "./values.js";

const PLAN_LABELS = { completed: "done", in_progress: "inProgress" };
const TERMINAL_COLOURS = /\x1b\[[\d;]*m/g;

const listOf = (value) => (Array.isArray(value) && value.length ? value : null);
const codeLines = (text, kind) => h("pre", { class: kind, dir: "ltr" }, withVisibleMarks(text));

/** `{preview, draw?, open?, isPlan?}`, or nothing for another call. Jan's tools have the same names, and no `title`. */
export function agentCall({ name, args, details, result, status }, labels) {
  if (!/^(shell|edit|todo|read|find|web_fetch)$/.test(name) || typeof args?.title !== "string") return;
  const { title, command, paths, entries } = args;
  const diffs = listOf(details?.diffs ?? args.diffs);
  const output = () => result && codeLines(result.replace(TERMINAL_COLOURS, ""), "output");
  if (name === "shell" && typeof command === "string")
    return { preview: command, draw: () => [codeLines(command, "command"), output()] };
  if (name === "todo" && listOf(entries)) {
    const done = entries.filter(({ status }) => status === "completed").length;
    return { preview: `${done} / ${entries.length}`, isPlan: true, draw: () => [planView(entries, labels)] };
  }
  const preview = listOf(paths)?.join(", ") ?? title;
  if (name !== "edit" || !diffs) return { preview };
  return { preview, open: true, draw: () => [...diffs.map(diffView), status !== "done" && output()] };
}

function planView(entries, labels) {
  const step = ({ content, status }) =>
    h(
      "li",
      { "data-step": status, dir: "auto" },
      h("span", { role: "img", "aria-label": labels[PLAN_LABELS[status] ?? "toDo"] }),
      content,
    );
  return h("ul", { class: "plan", part: "plan" }, entries.map(step));
}

function diffView({ path, oldText, newText }) {
  const run = ([sign, lines]) =>
    codeLines(
      lines.map((line) => `${sign || " "} ${line.replace(/\n$/, "")}\n`).join(""),
      { "-": "removed", "+": "added" }[sign],
    );
  return h(
    "div",
    { class: "diff", part: "diff" },
    codeLines(String(path), "path"),
    diffRuns(oldText, newText).map(run),
  );
}
