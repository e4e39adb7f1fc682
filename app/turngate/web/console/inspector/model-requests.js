// The dialog that shows what a turn sent to its models, in the form of any provider's API.

import { h, setText } from "../../client/chat/dom.js";
import { sessionPath, withQuery } from "../../client/transport/http.js";
import { byId, note } from "../dom.js";
import { count } from "../format.js";

const json = (value) => JSON.stringify(value, null, 2);
let latest = 0;

/** `round` is the index of the round whose request is shown first. */
export async function showModelRequests(http, sessionId, turn, round) {
  const [body, picker, raw] = ["sent-body", "sent-picker", "sent-raw"].map(byId);
  const run = ++latest;
  const requests = [];
  const say = (text) => body.replaceChildren(note(text));
  byId("sent-controls").hidden = true;
  setText(byId("sent-input"), turn.input);
  say("Loading…");
  byId("sent").showModal();
  try {
    const path = `${sessionPath(sessionId)}/turns/${turn.id}/model-requests`;
    for (let cursor; cursor !== null && run === latest;) {
      const page = await http.request("GET", withQuery(path, { cursor }));
      requests.push(...page.requests);
      cursor = page.nextCursor ?? null;
    }
  } catch (error) {
    const unsupported = "This session's runtime does not report what it sends.";
    if (run === latest) say(error.kind === "unsupported" ? unsupported : error.message);
    return;
  }
  if (run !== latest) return;
  if (!requests.length) return say("No request of this turn has ended.");
  picker.replaceChildren(
    ...requests.map(({ model }, at) =>
      h("option", {}, `Request ${at + 1} of ${requests.length}, to ${model}`),
    ),
  );
  // Subagents, summaries and fallbacks make requests too, and then the numbers are not those of the rounds.
  picker.selectedIndex = requests.length === turn.rounds.length ? round : 0;
  const show = () => {
    const sent = requests[picker.selectedIndex].body;
    body.replaceChildren(...(raw.checked ? [h("pre", {}, json(sent))] : readable(sent)));
  };
  picker.onchange = raw.onchange = show;
  byId("sent-controls").hidden = false;
  show();
}

/** The fields are those of OpenAI's two APIs and of Anthropic's. */
function readable(request) {
  const {
    instructions,
    system = instructions,
    input = [],
    messages = input,
    tools = [],
    ...settings
  } = request;
  const folded = (title, content) => h("details", { class: "entry" }, h("summary", {}, title), content);
  const names = tools.map((tool) => (tool.function ?? tool).name).join(", ");
  return [
    folded("Settings", h("pre", {}, json(settings))),
    tools.length > 0 && folded(`${count(tools.length, "tool")}: ${names}`, h("pre", {}, json(tools))),
    ...[...(system ? [{ role: "system", content: system }] : []), ...messages].map(messageEntry),
  ].filter(Boolean);
}

/** Text is shown as the model reads it, and anything else as JSON. */
function messageEntry(message) {
  const { role, content, ...rest } = typeof message === "string" ? { content: message } : message;
  const parts = [content || [], Object.keys(rest).length ? [rest] : []].flat().map((part) => {
    const text = typeof part === "string" ? part : part.text;
    return text ? h("p", { dir: "auto" }, text) : h("pre", {}, json(part));
  });
  return h(
    "section",
    { class: "entry", "data-role": role },
    h("h3", {}, role ?? rest.type ?? "left out"),
    parts,
  );
}

byId("close-sent").onclick = () => byId("sent").close();
addEventListener("hashchange", () => byId("sent").close());
