// The session list.

import { badge, byId, h, keyedList, poll, setBadge, setText } from "./dom.js";

const PAGE_SIZE = 30;
const REFRESH_MS = 5000;
const STATUS_BADGES = {
  idle: ["", ""],
  queued: ["Queued", "busy"],
  running: ["Running", "busy"],
  waiting: ["Waiting", "warn"],
};
const TIME_UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;
export const linkedSessionId = () => /^#\/sessions\/([\w.~-]+)/.exec(location.hash)?.[1] ?? null;
export const titleOf = ({ title }) => title || "Untitled session";

/** Returns the function that reloads the list. `onRefused` is called when the key stops working. */
export function setUpSessionList(gateway, onRefused) {
  const show = keyedList(byId("sessions"), ({ id }) => id, rowView);
  let pages = 1;
  let latest = 0;

  async function refresh() {
    const run = ++latest;
    const sessions = [];
    let cursor;
    try {
      for (let page = 0; page < pages && cursor !== null; page++) {
        const reply = await gateway.listSessions({ limit: PAGE_SIZE, cursor });
        sessions.push(...reply.sessions);
        cursor = reply.nextCursor ?? null;
      }
    } catch (error) {
      if (error.kind === "unauthenticated") onRefused();
      const away = error.kind === "disconnected";
      if (run === latest)
        setText(byId("sessions-note"), away ? "The gateway is not answering." : error.message);
      return;
    }
    if (run !== latest) return;
    show(sessions);
    setText(byId("sessions-note"), sessions.length ? "" : "No sessions yet.");
    byId("more-sessions").hidden = cursor === null;
  }

  byId("more-sessions").onclick = () => {
    pages++;
    refresh();
  };
  poll(refresh, REFRESH_MS);
  return refresh;
}

function rowView({ id }) {
  const name = h("span", { class: "name", dir: "auto" });
  const when = h("span", { class: "when" });
  const status = badge(STATUS_BADGES.idle);
  const link = h("a", { href: sessionLink(id) }, name, h("span", { class: "meta" }, when, status));
  const update = (session) => {
    setText(name, titleOf(session));
    setText(when, [ago(session.updatedAt), session.owner].filter(Boolean).join(" · "));
    setBadge(status, STATUS_BADGES[session.status]);
    link.ariaCurrent = id === linkedSessionId() ? "page" : null;
  };
  return { element: h("li", {}, link), update };
}

function ago(time) {
  const elapsed = Date.now() - Date.parse(time);
  const [unit, size] = TIME_UNITS.find(([, size]) => elapsed >= size) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(elapsed / size), unit) : "Just now";
}
