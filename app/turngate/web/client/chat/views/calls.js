// A tool call in the conversation: a line that opens, or whatever the page's renderer draws.

import { parseJson } from "../../json.js";
import { attachedView } from "../attachments.js";
import { h, icon, setText } from "../dom.js";
import { fillLabel } from "../labels.js";
import { agentCall } from "./agent-calls.js";
import { fieldsView, valueText, valueView, withVisibleMarks } from "./values.js";

const CALL_PREVIEW_LENGTH = 160;
const CALL_LABELS = {
  running: "callRunning",
  waiting: "callWaiting",
  done: "callDone",
  error: "callFailed",
  denied: "callDenied",
};
/** How the gateway and the runtimes tell a model that its call was not allowed. */
const DENIAL =
  /^(?:ERROR: )?(?:(?:tool '[^']*' )?denied(?: by user| by the application|: nobody)|The call was not approved)/;

/** A call's `status`, which here may also be "waiting" or "denied". */
export function callStatus(call, turnId, approvals) {
  if (call.status === "error") return DENIAL.test(call.result) ? "denied" : "error";
  const asks =
    call.status === "running" && approvals.some((each) => each.turnId === turnId && each.callId === call.id);
  return asks ? "waiting" : call.status;
}

export function callView(chat, { name }) {
  const { labels } = chat;
  const preview = h("span", { class: "preview", dir: "auto" });
  const badge = h("span", { class: "badge" });
  const body = h("div", { class: "call-body", tabindex: 0 });
  const title = h("code", {}, name);
  const summary = h("summary", {}, icon("tool"), title, preview, badge, icon("chevron"));
  const details = h("details", { ontoggle: fill }, summary, body);
  const attached = attachedView(chat, fillLabel(labels.toolImage, { name }));
  const standard = h("div", { class: "call-box" }, details, attached.element);
  const element = h("div", { class: "call", part: "call" }, standard);
  let shown = {};
  let slot;

  /** The body is drawn only while it is open, since a result may be large. */
  function fill() {
    if (!details.open) return;
    if (shown.agent?.draw) return body.replaceChildren(...shown.agent.draw().filter(Boolean));
    const { args, result, details: extra } = shown.call;
    const parsed = /^[[{]/.test(result) && !/\d{16}/.test(result) && parseJson(result);
    const fields = [
      [labels.arguments, args],
      [labels.result, parsed || result],
      [labels.details, extra],
    ];
    body.replaceChildren(
      fieldsView(fields.filter(([, value]) => value).map(([term, value]) => [term, valueView(value, 1)])),
    );
  }

  function update({ call, status, queued }) {
    element.dataset.status = queued ? "held" : status;
    setText(badge, queued ? labels.queued : labels[CALL_LABELS[status]]);
    if (call === shown.call && status === shown.status) return;
    const agent = agentCall(call, labels);
    if (agent?.open && !shown.agent?.open) details.open = true;
    if (agent?.isPlan && !shown.agent) {
      setText(title, labels.plan);
      details.className = "plan-call";
      queueMicrotask(() => openLatestPlan(chat.host.shadowRoot));
    }
    shown = { call, status, agent };
    setText(
      preview,
      withVisibleMarks((agent?.preview ?? argumentsPreview(call.args)).slice(0, CALL_PREVIEW_LENGTH)),
    );
    attached.update(call);
    fill();
    const drawn = call.args !== null && chat.rendered.draw({ ...call, status }, slot);
    if (drawn) slot = drawn;
    if (element.firstChild !== (drawn || standard)) element.replaceChildren(drawn || standard);
  }
  return { element, update };
}

/** The plain values, or failing those the others as JSON. */
function argumentsPreview(args) {
  const values = Object.values(args ?? {}).flat();
  const plain = values.filter((value) => typeof value !== "object");
  return (plain.length ? plain : values).map(valueText).join(", ");
}

/** Each plan replaces the one before. */
function openLatestPlan(root) {
  root.querySelectorAll(".plan-call").forEach((plan, at, all) => (plan.open = at === all.length - 1));
}
