// The operator's page of rated answers.

import { h, showText } from "../../client/chat/dom.js";
import { badge, byId } from "../dom.js";
import { ago, RATINGS, shorten, titleOf } from "../format.js";
import { messagePages } from "../history.js";
import { report } from "../notices.js";
import { sessionLink, turnLink } from "../routes.js";

const SESSIONS_PER_PAGE = 10;
const QUESTION_LENGTH = 300;
const ANSWER_LENGTH = 600;

/** Returns the function that loads the page. */
export function setUpRatings({ gateway, http }) {
  const [list, more] = [byId("rated"), byId("more-rated")];
  let latest = 0;

  async function load(cursor) {
    const run = ++latest;
    const rating = byId("ratings-page").elements.rating.value;
    if (!cursor) list.replaceChildren();
    more.hidden = true;
    showText(byId("rated-note"), "Loading…");
    try {
      const { sessions, nextCursor } = await gateway.listSessions({
        rating,
        cursor,
        limit: SESSIONS_PER_PAGE,
      });
      const cards = await Promise.all(sessions.map((session) => cardsOf(http, session, rating)));
      if (run !== latest) return;
      list.append(...cards.flat());
      showText(
        byId("rated-note"),
        !list.firstChild && `No answer has been ${RATINGS[rating][0].toLowerCase()}.`,
      );
      more.hidden = !nextCursor;
      more.onclick = () => load(nextCursor);
    } catch (error) {
      if (run !== latest) return;
      showText(byId("rated-note"), "");
      more.hidden = !cursor;
      report(error.message);
    }
  }

  byId("ratings-page").onchange = () => load();
  return () => load();
}

/** A card for each of the session's turns that has this rating, the newest first. */
async function cardsOf(http, session, rating) {
  const turns = new Map();
  // Only an answer carries the rating. Read backwards, it comes before its question.
  for await (const messages of messagePages(http, session.id))
    for (const { turnId, role, text, feedback } of messages.toReversed()) {
      if (feedback?.rating === rating && !turns.has(turnId))
        turns.set(turnId, { turnId, answer: "", ...feedback });
      const turn = turns.get(turnId);
      if (turn && role === "user") turn.question = text;
      else if (turn) turn.answer = `${text} ${turn.answer}`;
    }
  return (turns.size ? [...turns.values()] : [{}]).map((turn) => card(session, rating, turn));
}

function card(session, rating, { turnId, question, answer, comment }) {
  const field = (term, text) => (text?.trim() ? [h("dt", {}, term), h("dd", { dir: "auto" }, text)] : []);
  return h(
    "li",
    { class: "entry" },
    h(
      "header",
      {},
      h(
        "h2",
        { dir: "auto" },
        h("a", { href: turnId ? turnLink(session.id, turnId) : sessionLink(session.id) }, titleOf(session)),
      ),
      badge(RATINGS[rating]),
    ),
    h(
      "p",
      { class: "note" },
      [session.owner, session.model, ago(session.updatedAt)].filter(Boolean).join(" · "),
    ),
    turnId &&
      h(
        "dl",
        {},
        field("Question", shorten(question ?? "", QUESTION_LENGTH)),
        field("Answer", shorten(answer, ANSWER_LENGTH)),
      ),
    comment && h("blockquote", { dir: "auto" }, comment),
  );
}
