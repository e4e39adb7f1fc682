// Reading a conversation without opening its session.

import { readStored, withoutHostPrefix } from "../client/session/messages.js";
import { sessionPath, withQuery } from "../client/transport/http.js";

const MAX_PAGES_READ = 100;

/** The messages a page at a time, from the newest page back. */
export async function* messagePages(http, sessionId) {
  let [before, orphans] = [undefined, []];
  for (let read = 0; read < MAX_PAGES_READ && before !== null; read++) {
    const page = await http.request("GET", withQuery(`${sessionPath(sessionId)}/messages`, { before }));
    const stored = readStored([...page.messages, ...orphans], withoutHostPrefix);
    [before, orphans] = [page.nextCursor ?? null, stored.orphans];
    yield stored.messages;
  }
}
