// The inspector's list of the session's raw events.

import { followEnd } from "../client/chat/scroll.js";
import { byId, h, isShown, keyedList, perFrame } from "./dom.js";

const MAX_EVENTS_SHOWN = 500;
const PREVIEW_LENGTH = 160;
/** The fields that a row leaves for its unfolded frame. */
const BOOKKEEPING = /^(?:seq|at|type|id)$|Id$|_id$/;

const previewOf = (value) => (JSON.stringify(value) ?? "").slice(0, PREVIEW_LENGTH);

export function eventsView() {
  const filter = byId("event-filter");
  const show = keyedList(byId("events"), ({ params }) => params.seq, eventRow);
  const { toEnd } = followEnd(byId("event-scroller"), byId("events"), () => {});
  let current = { session: null, frames: [], reading: false };

  const render = perFrame(() => {
    const wanted = filter.value.trim().toLowerCase();
    show(current.frames.filter(({ method }) => method.includes(wanted)));
  });

  /** The log is fetched only once somebody looks at it. */
  async function readIfShown() {
    const view = current;
    if (!view.session || view.reading || !isShown("events-panel")) return;
    view.reading = true;
    let after = view.frames.at(-1)?.params.seq ?? Math.max(0, view.session.seq - MAX_EVENTS_SHOWN);
    while (view.reading) {
      try {
        for await (const frame of view.session.events({ after })) {
          if (view.frames.push(frame) > MAX_EVENTS_SHOWN) view.frames.shift();
          render();
        }
        return;
      } catch (error) {
        // After a power cut or a restore the log skips some numbers, so it is read from its start.
        // For any other error the conversation shows why, and the next look at this tab goes on from here.
        view.reading = error.kind === "bad_cursor" && (after > 0 || view.frames.length > 0);
        if (view.reading) [view.frames, after] = [[], 0];
      }
    }
  }

  function showSession(session) {
    current = { session, frames: [], reading: false };
    show([]);
    toEnd();
    readIfShown();
  }

  filter.oninput = render;
  return { showSession, refresh: readIfShown };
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
    h("span", { class: "preview" }, fields.map(([key, value]) => `${key}: ${previewOf(value)}`).join(", ")),
  );
  const ontoggle = () => (body.textContent ||= JSON.stringify(frame, null, 2));
  return { element: h("li", {}, h("details", { ontoggle }, summary, body)) };
}
