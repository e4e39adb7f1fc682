// Reading a conversation without opening its session.

import { readStored } from "../client/session/messages.js";

const MAX_PAGES_READ = 100;

/** The messages a page at a time, from the newest page back. */
export async function* messagePages(http, sessionId) {
  let [before, orphans] = ["", []];
  for (let read = 0; read < MAX_PAGES_READ && before !== null; read++) {
    const query = before && `?before=${encodeURIComponent(before)}`;
    const page = await http.request("GET", `v1/sessions/${sessionId}/messages${query}`);
    const stored = readStored([...page.messages, ...orphans], (name) => name.replace(/^host__/, ""));
    [before, orphans] = [page.nextCursor ?? null, stored.orphans];
    yield stored.messages;
  }
}
