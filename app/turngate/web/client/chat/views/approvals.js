// The card that asks whether a tool may run. One shows at a time.

import { parseJson, readJson, withExactIntegers, writeJson } from "../../json.js";
import { DOUBLE_CLICK_MS } from "../clicks.js";
import { fitToText, h, icon, keyedList, showText, textButton, textField } from "../dom.js";
import { fillLabel } from "../labels.js";
import { agentCall } from "./agent-calls.js";
import { fieldsView, valueView } from "./values.js";

export function approvalsView(chat) {
  const element = h("div", { class: "approvals" });
  const show = keyedList(
    element,
    ({ request }) => request.requestId,
    ({ request }) => approvalCard(chat, request),
  );
  return {
    element,
    update: (approvals) =>
      show(approvals.slice(0, 1).map((request) => ({ request, count: approvals.length }))),
  };
}

function approvalCard(chat, { requestId, toolName, args, argsJson, runId }) {
  const { labels } = chat;
  const original = argsJson ? withExactIntegers(parseJson(argsJson)) : args;
  const declared = chat.connection.state.tools.find(({ name }) => name === toolName);
  const hasArgs = Object.keys(original ?? {}).length > 0;
  const drawn = agentCall({ name: toolName, args: original }, labels)?.draw?.();
  const body = h(
    "div",
    { class: "arguments", tabindex: 0, role: "group", "aria-label": labels.arguments, hidden: !hasArgs },
    drawn,
    drawn
      ? h("details", {}, h("summary", {}, labels.arguments, icon("chevron")), valueView(original))
      : valueView(original),
  );
  const reason = textField(labels.reason);
  const status = h("p", { class: "muted", role: "status", hidden: true });
  const counter = h("span", { class: "muted" });
  let readEdits = () => undefined;
  let armed = false;
  let timer;

  async function decide(decision) {
    const edited = decision === "deny" ? undefined : readEdits();
    if (!armed || edited === null) return;
    const options = { reason: reason.value.trim() || undefined, args: edited, always: decision === "always" };
    chat.focusBox();
    controls.disabled = true;
    showText(status, decision === "deny" ? labels.denying : labels.allowing);
    // The card stays locked while it is unknown whether the decision arrived.
    const sendDecision = (session) =>
      session[decision === "deny" ? "deny" : "approve"](requestId, options).catch((error) => {
        if (error.kind !== "disconnected") throw error;
        return sendDecision(session);
      });
    if (await chat.attempt(sendDecision)) return;
    controls.disabled = false;
    showText(status, "");
  }

  const startEditing = () => {
    readEdits = editArguments(body, original, labels);
    edit.remove();
  };
  const edit = textButton(labels.edit, startEditing, "quiet");
  const buttons = [
    textButton(labels.deny, () => decide("deny")),
    declared?.approval !== "always" && textButton(labels.allowAlways, () => decide("always")),
    textButton(labels.allow, () => decide("once"), "primary"),
  ].filter(Boolean);
  const question = runId ? labels.subagentApproval : labels.approval;
  const [before, after] = question.split("{name}");
  const title = h(
    "p",
    { class: "question" },
    icon("shield"),
    h("span", {}, before, h("code", {}, toolName), after),
    counter,
    hasArgs && !drawn && original.constructor === Object && edit,
  );
  const controls = h("fieldset", {}, title, body, reason, h("div", { class: "buttons" }, buttons));
  const element = h(
    "section",
    { class: "approval", part: "approval", "aria-label": fillLabel(question, { name: toolName }) },
    controls,
    status,
  );

  // A card that has just come into view has not been read, and may lie under a click that was meant for another.
  const arm = (value) => {
    armed = value;
    for (const button of buttons) button.ariaDisabled = String(!value);
  };
  arm(false);
  new IntersectionObserver((entries) => {
    clearTimeout(timer);
    arm(false);
    if (entries.at(-1).isIntersecting) timer = setTimeout(arm, DOUBLE_CLICK_MS, true);
  }).observe(element);
  const update = ({ count }) => showText(counter, count > 1 && fillLabel(labels.moreApprovals, { count }));
  return { element, update };
}

/** Put a box for each argument in `parent`. The function that it returns gives the edited arguments:
 * undefined if none has changed, and null if one cannot be read. */
function editArguments(parent, original, labels) {
  const fields = Object.entries(original).map(([name, value]) => {
    const box = h("textarea", {
      class: "field",
      rows: 1,
      dir: "auto",
      spellcheck: "false",
      "aria-label": name,
    });
    box.value = typeof value === "string" ? value : writeJson(value);
    box.oninput = () => {
      box.setCustomValidity("");
      fitToText(box);
    };
    return { name, value, box, initial: box.value };
  });
  parent.replaceChildren(fieldsView(fields.map(({ name, box }) => [name, box])));
  for (const { box } of fields) fitToText(box);
  fields[0].box.focus();
  return () => {
    const changed = [];
    for (const { name, value, box } of fields.filter(({ box, initial }) => box.value !== initial)) {
      try {
        changed.push([name, typeof value === "string" ? box.value : readExactValue(box.value)]);
      } catch {
        box.setCustomValidity(labels.invalidValue);
        box.reportValidity();
        return null;
      }
    }
    return changed.length ? { ...original, ...Object.fromEntries(changed) } : undefined;
  };
}

function readExactValue(text) {
  JSON.parse(text); // Within the brackets, "" and "1, 2" would pass.
  return withExactIntegers(readJson(`[${text}]`))[0];
}
