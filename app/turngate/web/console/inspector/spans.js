// Folding a session's events into turns, each with the spans of its timeline.

import { splitContent } from "../../client/content.js";
import { withoutHostPrefix } from "../../client/session/messages.js";
import { count, shorten } from "../format.js";

const MAX_DETAIL_LENGTH = 4000;
const DECISIONS = { allow_once: "Allowed", allow_always: "Always allowed", deny: "Denied" };
const OUTCOMES = { cancelled: "Cancelled", timeout: "Timed out", unknown: "Outcome unknown" };

function excerpt(value) {
  const text = typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
  return text.length > MAX_DETAIL_LENGTH ? `${text.slice(0, MAX_DETAIL_LENGTH)}…` : text;
}

/** Change `turns`, a Map by id, and say whether anything changed. Events of unknown turns are passed over. */
export function foldEvent(turns, { method, params }) {
  const time = Date.parse(params.at);
  if (method === "turn/accepted") return turns.set(params.turnId, new TurnTimeline(params, time));
  if (method === "session/reset" || method === "session/truncated") {
    const all = [...turns.values()];
    const first = all.findIndex(({ id }) => id === params.beforeTurnId);
    for (const turn of all.slice(Math.max(first, 0))) turn.dropped = true;
    return true;
  }
  return turns.get(params.turnId)?.apply(method, params, time);
}

/**
 * A span is `{kind, name, start?, end?, note?, failed?, details?}`. Times are in ms. The log has none for
 * the calls that a runtime runs by itself.
 */
class TurnTimeline {
  spans = [];
  rounds = [];
  /** The spans of calls, requests and subagents, by their ids. */
  #byId = new Map();

  constructor({ turnId, input }, time) {
    this.id = turnId;
    this.input = shorten(splitContent(input).text, 200) || "An attachment";
    this.start = this.latest = time;
  }

  #add(kind, name, fields, id, before) {
    const span = { kind, name, details: {}, ...fields };
    this.spans.splice(before ? this.spans.indexOf(before) : this.spans.length, 0, span);
    if (id) this.#byId.set(id, span);
    return span;
  }

  #endRound(time) {
    if (this.rounds.length) this.rounds.at(-1).end ??= time;
  }

  #request({ type, request_id: id, call_id: callId, tool_name: name, args, run_id: runId }, start) {
    if (!runId) this.#endRound(start);
    const call = !runId && this.#byId.get(callId);
    if (type === "permission_request")
      return this.#add("approval", `Approval of ${name}`, { start }, id, call);
    const span = call || this.#add("tool", name, { details: { Arguments: excerpt(args) } });
    this.#byId.set(id, Object.assign(span, { start, end: undefined }));
  }

  #resolve({ requestId, outcome, answer }, end) {
    const span = this.#byId.get(requestId);
    if (!span) return;
    const failed = outcome in OUTCOMES || Boolean(answer?.isError);
    Object.assign(span, { end, failed, note: DECISIONS[answer?.decision] ?? OUTCOMES[outcome] });
    if (answer?.reason) span.details.Reason = excerpt(answer.reason);
    if (answer?.args) span.details["Edited arguments"] = excerpt(answer.args);
  }

  apply(method, params, time) {
    const { event } = params;
    const round = this.rounds.at(-1) ?? {};
    const mark = (name, details) => this.#add("mark", name, { start: time, details });
    switch (method) {
      case "turn/started":
        this.#add("wait", "In the queue", { start: this.start, end: time });
        break;
      case "item/step":
        this.#endRound(time);
        this.rounds.push(this.#add("round", `Round ${this.rounds.length + 1}`, { start: time }));
        break;
      case "item/request_provenance":
        if (round.details && !event.run_id) round.details.Model = `${event.provider}/${event.model}`;
        break;
      case "item/turn_usage":
        this.#endRound(time);
        if (!round.details || !event.usage?.total_tokens) break;
        round.note = count(event.usage.total_tokens, "token");
        round.details.Tokens = `${event.usage.prompt_tokens} in, ${event.usage.completion_tokens} out`;
        break;
      case "item/tool_call":
        this.#add(
          "tool",
          withoutHostPrefix(String(event.name)),
          { details: { Arguments: excerpt(event.args) } },
          event.id,
        );
        break;
      case "item/tool_result": {
        const call = this.#byId.get(event.id);
        if (!call) break;
        call.details.Result = excerpt(event.content);
        call.failed = Boolean(event.is_error);
        break;
      }
      case "item/permission_request":
      case "item/tool_request":
        this.#request(event, time);
        break;
      case "item/subagent":
        if (event.event?.type !== "permission_request") return false;
        this.#request({ ...event.event, run_id: event.run_id }, time);
        break;
      case "request/resolved":
        this.#resolve(params, time);
        break;
      case "item/subagent_start":
        this.#add(
          "subagent",
          `Subagent ${event.name}`,
          { start: time, details: { Task: excerpt(event.task) } },
          event.run_id,
        );
        break;
      case "item/subagent_end":
        Object.assign(this.#byId.get(event.run_id) ?? {}, { end: time, failed: Boolean(event.error) });
        break;
      case "item/retry":
        mark(`Attempt ${event.attempt} failed`, { Reason: excerpt(event.reason) });
        break;
      case "item/compaction":
        mark(`Summarizing ${event.phase}`, {});
        break;
      case "turn/steered":
        mark("A message was added", { Message: excerpt(params.input) });
        break;
      case "turn/resumed":
        mark("Resumed after an interruption", {});
        break;
      case "turn/completed":
        this.#endRound(time);
        this.end = time;
        this.ending = params;
        break;
      case "turn/rated":
        this.feedback = params.rating && { rating: params.rating, comment: params.comment };
        return true;
      default:
        return false;
    }
    this.latest = time || this.latest;
    return true;
  }
}
