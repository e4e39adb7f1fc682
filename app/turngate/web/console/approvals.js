// The cards that ask whether a tool may run.

import { DOUBLE_CLICK_MS } from "./clicks.js";
import { byId, h, icon, keyedList, valueBlock } from "./dom.js";

/** Returns a function that shows a snapshot's approvals. */
export function approvalsView(decide, offersAlways) {
  const list = byId("approvals");
  const showCards = keyedList(
    list,
    ({ requestId }) => requestId,
    (request) => ({ element: approvalCard(request, decide, offersAlways) }),
  );
  const setLocked = (locked) => {
    for (const button of list.querySelectorAll("button")) button.ariaDisabled = String(locked);
  };
  let shown, timer;
  return (approvals) => {
    if (approvals === shown) return;
    shown = approvals;
    showCards(approvals);
    // A card that has just appeared, or moved under the pointer, has not been read.
    setLocked(true);
    clearTimeout(timer);
    timer = setTimeout(setLocked, DOUBLE_CLICK_MS, false);
  };
}

function approvalCard({ requestId, toolName, args, argsJson, runId }, decide, offersAlways) {
  const original = argsJson ? readExactly(argsJson) : args;
  const shown = original != null && valueBlock(original);
  const editor = h("textarea", { rows: 6, spellcheck: "false", "aria-label": "Arguments" });
  editor.oninput = () => editor.setCustomValidity("");
  const reason = h("input", { "aria-label": "Reason", placeholder: "Reason for the model (optional)" });
  const edit = ({ currentTarget }) => {
    editor.value = JSON.stringify(original, null, 2);
    shown.replaceWith(editor);
    currentTarget.remove();
    editor.setSelectionRange(0, 0);
    editor.focus();
  };
  const submit = (decision) => {
    const options = { reason: reason.value };
    if (editor.isConnected && decision !== "deny") {
      try {
        options.args = readExactly(editor.value);
        if (options.args?.constructor !== Object) throw new Error("they must be an object");
      } catch (error) {
        editor.setCustomValidity(`The arguments are not valid: ${error.message}`);
        return editor.reportValidity();
      }
    }
    decide(requestId, decision, options);
  };
  const button = (label, decision, className, title) => {
    const onclick = ({ currentTarget, detail }) => {
      // A key press has no click count. It is always meant, since focus never moves to a card by itself.
      if (detail === 0 || currentTarget.ariaDisabled !== "true") submit(decision);
    };
    return h("button", { class: className, title, onclick }, label);
  };
  const question = h("span", {}, runId ? "Allow a subagent to run " : "Allow ", h("code", {}, toolName), "?");
  return h(
    "section",
    { class: "approval", "aria-label": `Approval for ${toolName}` },
    h("h2", {}, icon("shield"), question),
    shown,
    reason,
    h(
      "div",
      { class: "actions" },
      shown && h("button", { class: "button", onclick: edit }, "Edit"),
      button("Deny", "deny", "button"),
      offersAlways(toolName) &&
        button("Always allow", "always", "button", "Do not ask again for this tool in this session"),
      button("Allow once", "once", "button primary"),
    ),
  );
}

/** Parse JSON so that `JSON.stringify` gives its large integers back unrounded. */
function readExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    return context ? JSON.rawJSON(context.source) : value;
  });
}
