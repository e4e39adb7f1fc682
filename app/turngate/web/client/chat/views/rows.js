// What each message shows that depends on its neighbours: how its turn ended, and what can be done with it.

import { fillLabel } from "../labels.js";
import { callStatus } from "./calls.js";

/** One row for each message: `{message, isSteer}`, and at the end of a turn `{ending, failed, answer, isLatest, mustNotRepeat}`. */
export function conversationRows(messages, running, tools, labels) {
  const turns = [];
  for (const message of messages) {
    if (message.turnId && turns.at(-1)?.[0].turnId === message.turnId) turns.at(-1).push(message);
    else turns.push([message]);
  }
  const latest = turns.findLast(([{ status }]) => status !== "queued" && status !== "sending");
  const mayHaveActed = (call) =>
    callStatus(call, null, []) !== "denied" &&
    tools.find(({ name }) => name === call.name)?.capability !== "read";
  return turns.flatMap((turn) => {
    const last = turn.at(-1);
    const ended =
      last.status === "done" && !(running && turn === latest && !last.stopReason && !last.finishReason);
    const answers = turn.filter(({ role }) => role === "assistant");
    // A steer that was never read comes after the answer, but it is the answer that was cut.
    const tail = last.stopReason === "interrupted" ? (answers.at(-1) ?? last) : last;
    const footer = ended && {
      ending: endingText(last, answers, labels),
      failed: last.stopReason === "error",
      answer: answers
        .map(({ text }) => text)
        .filter(Boolean)
        .join("\n\n"),
      isLatest: turn === latest,
      // A call that has acted must not run twice, and only the application may send its note again.
      mustNotRepeat:
        turn === latest &&
        (Boolean(turn[0].origin) || answers.some(({ toolCalls }) => toolCalls.some(mayHaveActed))),
    };
    return turn.map((message, at) => ({
      message,
      isSteer: at > 0 && message.role === "user",
      ...(message === tail && footer),
    }));
  });
}

function endingText({ stopReason, error, finishReason, finishDetail, turnId }, answers, labels) {
  if (stopReason) return stopReason === "error" ? fillLabel(labels.failed, { error }) : labels.stopped;
  const unfinished = { length: labels.length, content_filter: labels.contentFilter }[finishReason];
  if (unfinished) return [unfinished, finishDetail].filter(Boolean).join(": ");
  return turnId && !answers.some(({ text, toolCalls }) => text.trim() || toolCalls.length)
    ? labels.noAnswer
    : "";
}
