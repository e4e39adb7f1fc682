// Reading a session's log for one of the inspector's panels, from the moment that somebody looks at it.

import { isShown } from "../dom.js";

/** `add(frame)` gets the last `size` events and then each new one. `clear(isWhole)` comes before each start. */
export function logReader(panelId, size, { clear, add }) {
  let session = null;
  /** The last event that was read. */
  let after = 0;
  let reading = null;

  async function refresh() {
    if (!session || reading || !isShown(panelId)) return;
    const mine = (reading = session.events({ after }));
    try {
      for await (const frame of mine) {
        if (reading !== mine) return;
        after = frame.params.seq;
        add(frame);
      }
    } catch (error) {
      if (reading !== mine) return;
      reading = null;
      // After a power cut or a restore the log skips some numbers, so it is read from its start.
      // For any other error the conversation shows why, and the next look at this panel goes on from here.
      if (error.kind === "bad_cursor" && after > 0) restart(0);
    }
  }

  function restart(from) {
    [reading, after] = [null, from];
    clear(from === 0);
    refresh();
  }

  function showSession(next) {
    session = next;
    restart(Math.max(0, (session?.seq ?? 0) - size));
  }

  return { showSession, refresh, readAll: () => restart(0) };
}
