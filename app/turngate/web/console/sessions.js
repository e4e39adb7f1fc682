// The session list, with its search and filters.

import { h, keyedList, setText, showText } from "../client/chat/dom.js";
import { sessionPath } from "../client/transport/http.js";
import { badge, byId, poll, setBadge } from "./dom.js";
import { ago, titleOf } from "./format.js";
import { linkedSessionId, sessionLink } from "./routes.js";

const PAGE_SIZE = 30;
const REFRESH_MS = 5000;
const TYPING_PAUSE_MS = 200;
const STATUS_BADGES = {
  idle: ["", ""],
  queued: ["Queued", "busy"],
  running: ["Running", "busy"],
  waiting: ["Waiting", "warn"],
};

export function setUpSessionList({ gateway, http, catalog, account, onError }) {
  const show = keyedList(
    byId("sessions"),
    ({ id }) => id,
    (session) => rowView(session, account),
  );
  const form = byId("search");
  let pages = 1;
  let latest = 0;
  let typing;

  async function list(filters) {
    if (account.sessionId) return { sessions: [await http.request("GET", sessionPath(account.sessionId))] };
    const sessions = [];
    let cursor;
    for (let page = 0; page < pages && cursor !== null; page++) {
      const reply = await gateway.listSessions({ ...queryOf(filters), limit: PAGE_SIZE, cursor });
      sessions.push(...reply.sessions);
      cursor = reply.nextCursor ?? null;
    }
    return { sessions, cursor };
  }

  async function refresh() {
    const run = ++latest;
    const filters = [...new FormData(form)]
      .map(([name, value]) => [name, value.trim()])
      .filter(([, value]) => value);
    byId("clear-filters").hidden = !filters.length;
    const { sessions, cursor, error } = await list(Object.fromEntries(filters)).catch((error) => ({ error }));
    onError(error);
    if (run !== latest) return;
    if (error?.kind === "disconnected")
      return setText(byId("sessions-note"), "The gateway is not answering.");
    show(sessions ?? []);
    const empty = filters.length ? "No session matches." : "No sessions yet.";
    setText(byId("sessions-note"), error?.message ?? (sessions.length ? "" : empty));
    byId("more-sessions").hidden = !cursor;
  }

  function search() {
    pages = 1;
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_PAUSE_MS);
  }

  function showFilters(open) {
    byId("filters").hidden = !open;
    byId("toggle-filters").ariaExpanded = String(open);
  }

  form.elements.agent.append(...catalog.agents.map(({ name }) => h("option", { value: name }, name)));
  form.elements.agent.parentElement.hidden = !catalog.agents.length;
  form.oninput = form.onreset = search;
  form.onsubmit = (event) => event.preventDefault();
  byId("toggle-filters").onclick = () => showFilters(byId("filters").hidden);
  byId("clear-filters").onclick = () => form.elements.q.focus();
  byId("more-sessions").onclick = () => {
    pages++;
    refresh();
  };
  poll(refresh, REFRESH_MS);
  return {
    refresh,
    showOwner(name) {
      form.reset();
      form.elements.owner.value = name;
      showFilters(true);
    },
  };
}

function queryOf({ attribute, ...query }) {
  if (!attribute) return query;
  const [, key, value] = /^([^=]+?)\s*=\s*(.+)$/.exec(attribute) ?? [];
  if (!key) throw new Error("Write an attribute as name=value.");
  return { ...query, attributes: { [key]: value } };
}

function rowView({ id }, { isOperator }) {
  const [name, preview, owner, when] = ["name one-line", "preview one-line", "owner", "when"].map((part) =>
    h("span", { class: part, dir: "auto" }),
  );
  const status = badge(STATUS_BADGES.idle);
  const link = h(
    "a",
    { href: sessionLink(id) },
    name,
    preview,
    h("span", { class: "meta" }, owner, when, status),
  );
  const update = (session) => {
    const title = titleOf(session);
    setText(name, title);
    showText(preview, !session.preview?.startsWith(title.replace(/…$/, "")) && session.preview);
    showText(owner, isOperator && session.owner);
    setText(when, ago(session.updatedAt));
    setBadge(status, STATUS_BADGES[session.status]);
    link.ariaCurrent = id === linkedSessionId() ? "page" : null;
  };
  return { element: h("li", {}, link), update };
}
