// Reading and writing JSON.

/** @typedef {Record<string, any>} Json */

/** @type {WeakMap<object, Map<string, string | undefined>>} By holder and key, the digits of rounded integers. */
const roundedIntegers = new WeakMap();

/** `JSON.parse`, which also remembers the integers that a number cannot hold. @param {string} text */
export function readJson(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  /** @this {object} @param {string} key @param {unknown} value @param {{source?: string}} [context] */
  function remember(key, value, context) {
    const large = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    if (large && !/[.e]/i.test(context?.source ?? ""))
      roundedIntegers.set(this, (roundedIntegers.get(this) ?? new Map()).set(key, context?.source));
    return value;
  }
  return JSON.parse(text, remember);
}

/** A copy of what `readJson` gave, with a BigInt for each integer that it rounded.
 * Throws in a browser too old to tell their digits. @param {any} value @returns {any} */
export function withExactIntegers(value) {
  if (typeof value !== "object" || !value) return value;
  const rounded = roundedIntegers.get(value);
  const exact = (/** @type {unknown} */ member, /** @type {string | number} */ key) => {
    if (!rounded?.has(String(key))) return withExactIntegers(member);
    const digits = rounded.get(String(key));
    if (digits) return BigInt(digits);
    throw new Error(
      "the tool was not run: this browser cannot read so large an integer. Pass it as a string",
    );
  };
  if (Array.isArray(value)) return value.map(exact);
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, exact(member, key)]));
}

/** `JSON.stringify`, which writes a BigInt as its digits, or in an old browser as a string of them.
 * @param {unknown} value */
export function writeJson(value) {
  const { rawJSON = String } = /** @type {any} */ (JSON);
  return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? rawJSON(String(item)) : item));
}

/** @param {string} text @returns {any} */
export function parseJson(text) {
  try {
    return readJson(text);
  } catch {
    return null;
  }
}
