// Making a double click act once. After its first click the page changes, so the second would act on
// something else: the next approval, the next turn, or whichever button has moved under the pointer.

export const DOUBLE_CLICK_MS = 500;

export function ignoreSecondClicks() {
  const ignore = (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) addEventListener(type, ignore, { capture: true });
}

/** `action`, ignored while it runs and just after. Browsers count no clicks for keys, and some none for taps. */
export function withoutRepeats(action) {
  let running = false;
  let startedAt = -Infinity;
  return async (...args) => {
    if (running || performance.now() - startedAt < DOUBLE_CLICK_MS) return;
    running = true;
    startedAt = performance.now();
    try {
      await action(...args);
    } finally {
      running = false;
    }
  };
}
