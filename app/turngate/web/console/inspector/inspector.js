// The inspector's tabs, and the two simple ones: the session's tools and the gateway's processes.

import { h, replacingList } from "../../client/chat/dom.js";
import { badge, byId, isShown, note, poll, tableRow, tag } from "../dom.js";
import { inTab } from "../storage.js";
import { eventsView } from "./events.js";
import { timelineView } from "./timeline.js";

const POOL_REFRESH_MS = 1500;
const TAB_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export function setUpInspector(api) {
  const timeline = timelineView(api);
  const views = [timeline, eventsView()];
  const refreshPool = poolView(api.gateway);
  const showTools = replacingList(byId("tools"), toolEntry);
  const refresh = () => {
    for (const view of views) view.refresh();
    refreshPool();
  };
  setUpTabs(refresh);
  poll(refreshPool, POOL_REFRESH_MS);
  return {
    refresh,
    showTools,
    showSession: (session) => views.forEach((view) => view.showSession(session)),
    showLinkedTurn() {
      timeline.showLinkedTurn();
      byId("turns-tab").click();
    },
  };
}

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
  return h("li", { class: "entry" }, h("header", {}, h("h2", {}, name), tags.map(tag)), ...body);
}

function toolEntry({ name, description, capability, approval, executor }) {
  const effect = capability === "read" ? "only reads" : "changes things";
  return entry(
    name,
    [executor === "server" && "on the server", effect, approval && "asks first"],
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
  const rows = processes.map(({ pid, state, sessions, turns }) => {
    const tone = turns ? "busy" : state === "ready" ? "good" : "warn";
    return tableRow("td", [String(pid ?? "…"), badge([state, tone]), String(sessions), String(turns)]);
  });
  return entry(name, [kind], h("table", {}, tableRow("th", ["Process", "State", "Sessions", "Turns"]), rows));
}
