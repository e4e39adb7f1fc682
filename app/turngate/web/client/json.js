// Reading and comparing JSON.

/** @typedef {Record<string, any>} Json */

/** @param {string} text @returns {any} */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** JSON that is the same whatever the order of keys. @param {unknown} value */
export function canonical(value) {
  const sorted = (/** @type {object} */ object) =>
    Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify(value, (_, item) =>
    item?.constructor === Object ? Object.fromEntries(sorted(item)) : item,
  );
}
