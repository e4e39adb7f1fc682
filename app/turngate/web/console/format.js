// Titles, times and numbers, for people to read.

const TITLE_LENGTH = 60;
const TIME_UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

/** Each rating's badge. */
export const RATINGS = { up: ["Rated good", "good"], down: ["Rated bad", "bad"] };

/** The start of `text`, on one line. */
export function shorten(text, length = TITLE_LENGTH) {
  const characters = [
    ...text
      .trim()
      .slice(0, 4 * length)
      .replace(/\s+/g, " "),
  ];
  return characters.slice(0, length).join("") + (characters.length > length ? "…" : "");
}

/** Of a listed session, which has a `preview`, or of an open one, which has `messages`. */
export function titleOf({ title, messages, preview = shorten(messages?.[0]?.text ?? "") }) {
  return title || preview || "Untitled session";
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function ago(time) {
  const elapsed = Date.now() - Date.parse(time);
  const [unit, size] = TIME_UNITS.find(([, size]) => elapsed >= size) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(elapsed / size), unit) : "Just now";
}

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}
