// One line on what a turn is doing that its messages do not show.

const STATUS_LINES = { queued: "Waiting for a process", running: "Working" };

/** Follows `session` until it closes. Returns a function that gives the line for a snapshot. */
export function watchActivity(session, onChange) {
  const subagents = new Map();
  let notice = "";

  async function watch() {
    for await (const { method, params } of session.events()) {
      const { event } = params;
      if (method === "item/subagent_start") subagents.set(event.run_id, event.name);
      if (method === "item/subagent_end") subagents.delete(event.run_id);
      if (method === "turn/completed") subagents.clear();
      notice = noticeFor(method, event);
      onChange();
    }
  }
  watch().catch(() => {}); // the snapshot carries the same error

  return ({ status, messages }) => {
    if (status === "idle") return "";
    if (notice) return notice;
    if (subagents.size) return `Subagents at work: ${[...subagents.values()].join(", ")}`;
    return messages.findLast(({ role }) => role === "assistant")?.status === "streaming"
      ? ""
      : (STATUS_LINES[status] ?? "");
  };
}

function noticeFor(method, event) {
  if (method === "item/retry")
    return `Retrying the model (${event.attempt} of ${event.max_attempts}): ${event.reason}`;
  if (method === "item/compaction" && event.phase === "started") return "Summarizing the conversation so far";
  return method === "item/notice" ? event.text : "";
}
