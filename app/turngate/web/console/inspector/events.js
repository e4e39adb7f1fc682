// The inspector's list of the session's raw events.

import { h, keyedList, perFrame } from "../../client/chat/dom.js";
import { followEnd } from "../../client/chat/scroll.js";
import { byId } from "../dom.js";
import { logReader } from "./log-reader.js";

const MAX_EVENTS_SHOWN = 500;
const PREVIEW_LENGTH = 160;
/** The fields that a row leaves for its unfolded frame. */
const BOOKKEEPING = /^(?:seq|at|type|id)$|Id$|_id$/;

const previewOf = (value) => (JSON.stringify(value) ?? "").slice(0, PREVIEW_LENGTH);

export function eventsView() {
  const filter = byId("event-filter");
  const show = keyedList(byId("events"), ({ params }) => params.seq, eventRow);
  const { toEnd } = followEnd(byId("event-scroller"), byId("events"), () => {});
  let frames = [];

  const render = perFrame(() => {
    const wanted = filter.value.trim().toLowerCase();
    show(frames.filter(({ method }) => method.includes(wanted)));
  });
  filter.oninput = render;
  return logReader("events-panel", MAX_EVENTS_SHOWN, {
    clear() {
      show((frames = []));
      toEnd();
    },
    add(frame) {
      if (frames.push(frame) > MAX_EVENTS_SHOWN) frames.shift();
      render();
    },
  });
}

function eventRow(frame) {
  const { seq, event } = frame.params;
  const fields = Object.entries(event ?? frame.params).filter(([key]) => !BOOKKEEPING.test(key));
  const body = h("pre");
  const summary = h(
    "summary",
    {},
    h("span", { class: "seq" }, String(seq)),
    h("span", { class: "method", "data-item": Boolean(event) }, frame.method),
    h(
      "span",
      { class: "preview one-line" },
      fields.map(([key, value]) => `${key}: ${previewOf(value)}`).join(", "),
    ),
  );
  const ontoggle = () => (body.textContent ||= JSON.stringify(frame, null, 2));
  return { element: h("li", {}, h("details", { ontoggle }, summary, body)) };
}
