// The inspector's tabs: the session's tools, its raw events, and the gateway's processes.

import { badge, byId, autoScroll, previewOf, h, keyedList, perFrame, poll } from "./dom.js";
import { inTab } from "./storage.js";

const MAX_EVENTS_SHOWN = 500;
const POOL_REFRESH_MS = 1500;
/** The fields that a row leaves for its unfolded frame. */
const BOOKKEEPING = /^(?:seq|at|type|id)$|Id$|_id$/;
const TAB_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export function setUpInspector(gateway) {
  const events = eventsView();
  const refreshPool = poolView(gateway);
  const showTools = replacingList(byId("tools"), toolEntry);
  const refresh = () => {
    events.readIfShown();
    refreshPool();
  };
  setUpTabs(refresh);
  poll(refreshPool, POOL_REFRESH_MS);
  return { refresh, showTools, showSession: events.showSession };
}

const isShown = (id) => byId(id).offsetParent !== null;

/** A list whose items are rebuilt when their data changes. */
const replacingList = (parent, build) =>
  keyedList(
    parent,
    (item) => JSON.stringify(item),
    (item) => ({ element: build(item) }),
  );

function setUpTabs(onChange) {
  const tabs = [...byId("tabs").children];
  function select(chosen) {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
    }
    inTab.set("tab", chosen.id);
    onChange();
  }
  tabs.forEach((tab, index) => {
    tab.onclick = () => select(tab);
    tab.onkeydown = ({ key }) => {
      if (!(key in TAB_STEPS)) return;
      const next = tabs.at((index + TAB_STEPS[key]) % tabs.length);
      select(next);
      next.focus();
    };
  });
  select(tabs.find(({ id }) => id === inTab.get("tab")) ?? tabs[0]);
}

function entry(name, tags, ...body) {
  const labels = tags.filter(Boolean).map((tag) => h("span", { class: "tag" }, tag));
  return h("li", { class: "entry" }, h("header", {}, h("h3", {}, name), labels), ...body);
}

const note = (text) => text && h("p", { class: "note" }, text);

function toolEntry({ name, description, capability, approval, executor }) {
  return entry(
    name,
    [executor === "server" && "server", capability, approval && "asks first"],
    note(description),
  );
}

function poolView(gateway) {
  const show = replacingList(byId("pool"), (item) =>
    item.problem ? h("li", { class: "note" }, item.problem) : runtimeEntry(item),
  );
  return async () => {
    if (!isShown("pool-panel")) return;
    try {
      show((await gateway.listRuntimes()).runtimes);
    } catch (error) {
      show([{ problem: error.message }]);
    }
  };
}

function runtimeEntry({ name, kind, processes }) {
  if (!processes) return entry(name, [kind], note("Only the operator sees processes."));
  if (!processes.length) return entry(name, [kind], note("No process is running."));
  const row = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  const rows = processes.map(({ pid, state, sessions, turns }) => {
    const tone = turns ? "busy" : state === "ready" ? "good" : "warn";
    return row("td", [String(pid ?? "…"), badge([state, tone]), String(sessions), String(turns)]);
  });
  return entry(name, [kind], h("table", {}, row("th", ["Process", "State", "Sessions", "Turns"]), rows));
}

function eventsView() {
  const filter = byId("event-filter");
  const show = keyedList(byId("events"), ({ params }) => params.seq, eventRow);
  const toEnd = autoScroll(byId("event-scroller"), byId("events"));
  let current = { session: null, frames: [], reading: false };

  const render = perFrame(() => {
    const wanted = filter.value.trim().toLowerCase();
    show(current.frames.filter(({ method }) => method.includes(wanted)));
  });

  /** The log is fetched only once somebody looks at it. */
  async function readIfShown() {
    const view = current;
    if (!view.session || view.reading || !isShown("events-panel")) return;
    view.reading = true;
    let after = view.frames.at(-1)?.params.seq ?? Math.max(0, view.session.seq - MAX_EVENTS_SHOWN);
    while (view.reading) {
      try {
        for await (const frame of view.session.events({ after })) {
          if (view.frames.push(frame) > MAX_EVENTS_SHOWN) view.frames.shift();
          render();
        }
        return;
      } catch (error) {
        // After a power cut or a restore the log skips some numbers, so it is read from its start.
        // For any other error the conversation shows why, and the next look at this tab goes on from here.
        view.reading = error.kind === "bad_cursor" && (after > 0 || view.frames.length > 0);
        if (view.reading) [view.frames, after] = [[], 0];
      }
    }
  }

  function showSession(session) {
    current = { session, frames: [], reading: false };
    show([]);
    toEnd();
    readIfShown();
  }

  filter.oninput = render;
  return { showSession, readIfShown };
}

function eventRow(frame) {
  const { seq, event } = frame.params;
  const fields = Object.entries(event ?? frame.params).filter(([key]) => !BOOKKEEPING.test(key));
  const body = h("pre");
  const summary = h(
    "summary",
    {},
    h("span", { class: "seq" }, String(seq)),
    h("span", { class: "method", "data-item": Boolean(event) }, frame.method),
    h("span", { class: "preview" }, fields.map(([, value]) => previewOf(value)).join(" ")),
  );
  const ontoggle = () => (body.textContent ||= JSON.stringify(frame, null, 2));
  return { element: h("li", {}, h("details", { ontoggle }, summary, body)) };
}
