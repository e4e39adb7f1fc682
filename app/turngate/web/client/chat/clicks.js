// Making a double click act once. After its first click the chat changes, so the second would act on
// something else: the next approval, the next turn, or whichever button has moved under the pointer.

export const DOUBLE_CLICK_MS = 500;

export function ignoreSecondClicks(root) {
  const ignore = (event) => {
    const button = event.target.closest("button");
    // A button in a slot is the page's own.
    if (event.detail < 2 || !root.contains(button)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) root.addEventListener(type, ignore, { capture: true });
}

/** `action`, ignored just after it has begun. Browsers count no clicks for keys, and some none for taps. */
export function withoutRepeats(action) {
  let startedAt = -Infinity;
  return (...args) => {
    if (performance.now() - startedAt < DOUBLE_CLICK_MS) return;
    startedAt = performance.now();
    return action(...args);
  };
}
