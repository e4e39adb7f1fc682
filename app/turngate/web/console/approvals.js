// The cards that ask whether a tool may run.

import { DOUBLE_CLICK_MS } from "./clicks.js";
import { byId, h, icon, keyedList, valueBlock } from "./dom.js";

/** Returns a function that shows a snapshot's approvals. */
export function approvalsView(decide) {
  const list = byId("approvals");
  const showCards = keyedList(
    list,
    ({ requestId }) => requestId,
    (request) => ({ element: approvalCard(request, decide) }),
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

function approvalCard({ requestId, toolName, args, runId }, decide) {
  const button = (label, decision, className, title) => {
    const onclick = ({ currentTarget, detail }) => {
      // A key press has no click count. It is always meant, since focus never moves to a card by itself.
      if (detail === 0 || currentTarget.ariaDisabled !== "true") decide(requestId, decision);
    };
    return h("button", { class: className, title, onclick }, label);
  };
  const question = h("span", {}, runId ? "Allow a subagent to run " : "Allow ", h("code", {}, toolName), "?");
  return h(
    "section",
    { class: "approval", "aria-label": `Approval for ${toolName}` },
    h("h2", {}, icon("shield"), question),
    args != null && valueBlock(args),
    h(
      "div",
      { class: "actions" },
      button("Deny", "deny", "button"),
      button("Always allow", "always", "button", "Do not ask again for this tool in this session"),
      button("Allow once", "once", "button primary"),
    ),
  );
}
