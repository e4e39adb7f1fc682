// One line on what a turn is doing that its messages do not show.

import { fillLabel } from "./labels.js";

export class Activity {
  #subagents = new Map();
  /** The last event, which may be a notice. */
  #last = {};

  /** Follow `session` until it closes, or for as long as `onChange` returns true. */
  async watch(session, onChange) {
    for await (const { method, params } of session.events()) {
      const { event } = params;
      if (method === "item/subagent_start") this.#subagents.set(event.run_id, event.name);
      if (method === "item/subagent_end") this.#subagents.delete(event.run_id);
      if (method === "turn/completed") this.#subagents.clear();
      this.#last = { method, event };
      if (!onChange()) return;
    }
  }

  line({ status, messages }, labels) {
    const { method, event } = this.#last;
    if (status === "idle") return "";
    if (method === "item/retry")
      return fillLabel(labels.retrying, { attempt: event.attempt, limit: event.max_attempts });
    if (method === "turn/resumed") return labels.resuming;
    if (method === "item/compaction" && event.phase === "started") return labels.summarizing;
    if (method === "item/notice") return event.text;
    if (this.#subagents.size)
      return fillLabel(labels.subagents, { names: [...this.#subagents.values()].join(", ") });
    if (status === "queued") return labels.waitingToStart;
    const writing = messages.findLast(({ role }) => role === "assistant")?.status === "streaming";
    return status === "running" && !writing ? labels.working : "";
  }
}
