// A chart of stacked bars, one for each day.

import { h, setText } from "../../client/chat/dom.js";

const GRID_STEPS = 4;
const MAX_DAY_LABELS = 4;

const dayLabel = (day) =>
  new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** The least round number that is not under `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.5, 2, 2.5, 3, 4, 5, 8, 10].find((factor) => power * factor >= value);
}

function withStyle(element, name, value) {
  element.style.setProperty(name, value);
  return element;
}

/** `days` are `{day, values}`, with a value for each of `series`. `format(value, short)` writes one. */
export function barChart({ title, days, series, format, isWhole }) {
  const totals = days.map(({ values }) => values.reduce((sum, value) => sum + value));
  const exact = roundUp((Math.max(...totals) || 1) / GRID_STEPS);
  const step = isWhole ? Math.ceil(exact) : exact;
  const readout = h("p", { class: "readout", "aria-live": "polite" });
  const every = Math.ceil(days.length / MAX_DAY_LABELS);
  const bars = days.map(({ day, values }, at) =>
    h(
      "div",
      { class: "day", "data-day": day, onpointerenter: () => point(at) },
      values.map((value, index) =>
        withStyle(h("i", { "data-series": index }), "height", `${(100 * value) / (step * GRID_STEPS)}%`),
      ),
      at % every === Math.floor(every / 2) && h("span", {}, dayLabel(day)),
    ),
  );
  let pointed = days.length - 1;

  function point(at) {
    bars[pointed].classList.remove("pointed");
    pointed = Math.min(Math.max(at, 0), days.length - 1);
    bars[pointed].classList.add("pointed");
    const { day, values } = days[pointed];
    setText(
      readout,
      `${dayLabel(day)}: ${values.map((value, index) => `${format(value)} ${series[index]}`).join(", ")}`,
    );
  }

  const onkeydown = ({ key }) => point(pointed + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0));
  const levels = Array.from({ length: GRID_STEPS + 1 }, (_, at) => h("span", {}, format(step * at, true)));
  const legend =
    series.length > 1 && series.map((name, index) => h("span", {}, h("i", { "data-series": index }), name));
  point(pointed);
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", {}, readout, legend),
    h("div", { class: "levels", "aria-hidden": "true" }, levels),
    h(
      "div",
      {
        class: "plot",
        role: "img",
        tabindex: 0,
        "aria-label": `${title}. The arrow keys choose a day.`,
        onkeydown,
      },
      bars,
    ),
  );
}
