// The operator's page of usage and cost.

import { h, setText } from "../../client/chat/dom.js";
import { byId, note, tableRow } from "../dom.js";
import { count } from "../format.js";
import { attempt, report } from "../notices.js";
import { barChart } from "./chart.js";

const DAY_MS = 86_400_000;
const MAX_GROUPS_SHOWN = 100;

const amount = (value, short) =>
  value.toLocaleString("en", short && { notation: "compact", maximumFractionDigits: 2 });

/** Prices have no currency. A small cost keeps two digits that are not zero. */
function money(value) {
  if (value == null) return "–";
  const digits =
    value && value < 0.1
      ? { maximumSignificantDigits: 2 }
      : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return value.toLocaleString("en", digits);
}

const MEASURES = {
  tokens: {
    fields: ["promptTokens", "completionTokens"],
    series: ["input", "output"],
    format: amount,
    isWhole: true,
  },
  cost: { fields: ["cost"], series: ["cost"], format: money },
  turns: { fields: ["turns"], series: ["turns"], format: amount, isWhole: true },
};

/** Returns the function that loads the page. `showOwner(name)` lists that user's sessions. */
export function setUpUsage({ gateway }, showOwner) {
  const { period, measure, group, attribute } = byId("usage-page").elements;
  let latest = 0;

  async function load() {
    const run = ++latest;
    const first = (Math.floor(Date.now() / DAY_MS) - period.value + 1) * DAY_MS;
    const byAttribute = group.value === "attributes";
    const groupBy = byAttribute
      ? attribute.value.trim() && `attributes.${attribute.value.trim()}`
      : group.value;
    attribute.hidden = !byAttribute;
    const sums = async (groupBy) =>
      groupBy && (await gateway.usageSummary({ groupBy, since: new Date(first) })).groups;
    const [daily, groups] = await Promise.all([sums("day"), sums(groupBy)]);
    if (run !== latest) return;
    showTotals(daily);
    const { fields, ...chart } = MEASURES[measure.value];
    const byDay = new Map(daily.map((each) => [each.key, each]));
    const days = Array.from({ length: period.value }, (_, at) => {
      const day = new Date(first + at * DAY_MS).toISOString().slice(0, 10);
      return { day, values: fields.map((field) => byDay.get(day)?.[field] ?? 0) };
    });
    byId("usage-chart").replaceChildren(
      barChart({ title: `A chart of ${measure.value} by day`, days, ...chart }),
    );
    byId("usage-groups").replaceChildren(...groupsTable(groups, groupBy, showOwner));
  }

  byId("usage-page").onchange = () => attempt(load);
  byId("usage-page").onsubmit = (event) => event.preventDefault();
  return () => load().catch(({ message }) => report(message));
}

function showTotals(daily) {
  const total = (field) => daily.reduce((sum, each) => sum + each[field], 0);
  const priced = daily.some(({ cost }) => cost !== null);
  setText(byId("total-turns"), amount(total("turns")));
  setText(byId("total-input"), amount(total("promptTokens")));
  setText(byId("total-output"), amount(total("completionTokens")));
  setText(byId("total-cost"), money(priced ? total("cost") : null));
  byId("no-prices").hidden = priced || !daily.length;
}

/** The dearest come first, and days in their order. */
function groupsTable(groups, groupBy, showOwner) {
  if (!groups) return [note("Type an attribute's name, such as tenant.")];
  if (!groups.length) return [note("No turn has ended in this time.")];
  const sorted =
    groupBy === "day"
      ? groups.toReversed()
      : groups.toSorted((one, other) => other.cost - one.cost || other.totalTokens - one.totalTokens);
  const name = groupBy.replace(/^attributes\./, "");
  const label = (key) => {
    if (key === null) return h("span", { class: "note" }, `No ${name}`);
    if (groupBy !== "owner") return key;
    return h(
      "button",
      {
        type: "button",
        class: "link",
        dir: "auto",
        title: "Show their sessions",
        onclick: () => showOwner(key),
      },
      key,
    );
  };
  const rows = sorted
    .slice(0, MAX_GROUPS_SHOWN)
    .map(({ key, turns, totalTokens, cost }) =>
      tableRow("td", [label(key), amount(turns), amount(totalTokens), money(cost)]),
    );
  const left = groups.length - rows.length;
  return [
    h("table", {}, tableRow("th", [name, "Turns", "Tokens", "Cost"]), rows),
    ...(left ? [note(`And ${count(left, "more row")}.`)] : []),
  ];
}
