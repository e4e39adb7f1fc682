// The inspector's list of turns, each with a timeline of its rounds and calls.

import { h, keyedList, perFrame, setText, showText } from "../../client/chat/dom.js";
import { badge, byId, setBadge, spriteIcon } from "../dom.js";
import { count, duration, RATINGS } from "../format.js";
import { linkedTurnId } from "../routes.js";
import { logReader } from "./log-reader.js";
import { showModelRequests } from "./model-requests.js";
import { foldEvent } from "./spans.js";

/** A longer log is read whole only on request. */
const EVENTS_READ_AT_FIRST = 20_000;
const TURN_BADGES = {
  running: ["Running", "busy"],
  completed: ["Completed", "good"],
  interrupted: ["Stopped", "warn"],
  error: ["Failed", "bad"],
};

export function timelineView({ http, account }) {
  const turns = new Map();
  let session;
  let views = new Map();
  /** The turn that a link named, until it has been shown. */
  let wanted = null;

  const showSent = account.isOperator && ((turn, round) => showModelRequests(http, session.id, turn, round));
  const show = keyedList(
    byId("turns"),
    ({ id }) => id,
    (turn) => turnView(turn, showSent),
  );
  const render = perFrame(() => {
    views = show([...turns.values()].reverse());
    const opened = views.get(linkedTurnId()) ?? [...views.values()][0];
    for (const view of views.values()) view.suggest(view === opened);
    // Later turns go above it, so it is scrolled to until the log has been read.
    views.get(wanted)?.element.scrollIntoView({ block: "nearest" });
  });
  const log = logReader("turns-panel", EVENTS_READ_AT_FIRST, {
    clear(isWhole) {
      turns.clear();
      show([]);
      byId("all-turns").hidden = isWhole;
    },
    add(frame) {
      if (foldEvent(turns, frame)) render();
      if (frame.params.seq >= session.seq) requestAnimationFrame(() => (wanted = null));
    },
  });
  byId("all-turns").onclick = log.readAll;

  return {
    refresh: log.refresh,
    showSession: (next) => log.showSession((session = next)),
    showLinkedTurn() {
      wanted = linkedTurnId();
      log.readAll();
    },
  };
}

function turnView(turn, showSent) {
  const [status, rating] = [badge(TURN_BADGES.running), badge(["", ""])];
  const facts = h("span");
  const error = h("p", { class: "error-text note" });
  const comment = h("blockquote", { dir: "auto" });
  const spans = h("ol", { class: "spans" });
  const showSpans = keyedList(
    spans,
    (span) => span,
    (span) => spanView(turn, span, showSent),
  );
  const sent =
    showSent && h("button", { class: "button", onclick: () => showSent(turn, 0) }, "What the model was sent");
  let chosen = false;
  const summary = h(
    "summary",
    { onclick: () => void (chosen = true) },
    h("span", { class: "input one-line", dir: "auto" }, turn.input),
    spriteIcon("chevron", "chevron"),
    h("span", { class: "facts note" }, status, facts, rating),
  );
  const details = h(
    "details",
    { ontoggle: update },
    summary,
    h("div", { class: "turn-body" }, error, comment, spans, sent),
  );

  function update() {
    const { start, end, ending, feedback, dropped } = turn;
    const { stopReason = "running", usage } = ending ?? {};
    setBadge(status, TURN_BADGES[stopReason]);
    setBadge(rating, RATINGS[feedback?.rating] ?? ["", ""]);
    const tokens = usage?.totalTokens && count(usage.totalTokens, "token");
    setText(
      facts,
      [end && duration(end - start), tokens, dropped && "no longer in the conversation"]
        .filter(Boolean)
        .join(" · "),
    );
    if (!details.open) return;
    showText(error, ending?.error);
    showText(comment, feedback?.comment);
    showSpans(turn.spans);
  }

  /** Open or close it, unless the reader has. */
  const suggest = (open) => chosen || (details.open = open);
  return { element: h("li", { class: "entry turn" }, details), update, suggest };
}

function spanView(turn, span, showSent) {
  const [note, took, bar] = ["note", "took", "span-bar"].map((name) => h("span", { class: name }));
  const body = h("dl");
  const summary = h(
    "summary",
    {},
    h("span", { class: "name one-line" }, span.name),
    note,
    took,
    h("span", { class: "track" }, bar),
  );
  const round = turn.rounds.indexOf(span);
  const sent =
    round >= 0 &&
    showSent &&
    h("button", { class: "link", onclick: () => showSent(turn, round) }, "This round's request");
  const details = h("details", { ontoggle: update }, summary, body, sent);
  const element = h("li", { "data-kind": span.kind }, details);
  let shown;

  function update() {
    const { kind, start, end, failed } = span;
    const percent = (ms) => `${(100 * ms) / (turn.latest - turn.start || 1)}%`;
    element.classList.toggle("failed", Boolean(failed));
    setText(note, span.note ?? (failed ? "Failed" : ""));
    setText(took, start && end ? duration(end - start) : "");
    bar.parentElement.hidden = !start;
    if (start) {
      bar.style.marginLeft = `min(${percent(start - turn.start)}, 100% - 3px)`;
      bar.style.width = kind === "mark" ? "0" : percent((end ?? turn.latest) - start);
    }
    const fields = details.open && {
      ...(start && { Began: new Date(start).toLocaleString() }),
      ...span.details,
    };
    if (!fields || shown === (shown = JSON.stringify(fields))) return;
    body.replaceChildren(
      ...Object.entries(fields).flatMap(([term, text]) => [
        h("dt", {}, term),
        h("dd", { dir: "auto" }, text),
      ]),
    );
  }
  return { element, update };
}
