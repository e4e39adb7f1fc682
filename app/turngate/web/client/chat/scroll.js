// Following an answer as it grows, unless the reader has scrolled away.

const NEAR_END_PX = 48;

/** `onChange(away)` is told whether the end is out of view. */
export function followEnd(scroller, content, onChange) {
  let pinned = true;
  let top = 0;
  const fromEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const settle = () => {
    if (pinned) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
    onChange(fromEnd() >= NEAR_END_PX);
  };
  scroller.addEventListener("scroll", () => {
    const moved = scroller.scrollTop - top;
    // Content that shrinks also moves the view up, but leaves it at the end.
    if (moved < 0 && fromEnd() > 1) pinned = false;
    else if (moved > 0 && fromEnd() < NEAR_END_PX) pinned = true;
    top = scroller.scrollTop;
    onChange(!pinned && fromEnd() >= NEAR_END_PX);
  });
  // Do not scroll away from something that the reader has just expanded.
  scroller.addEventListener("click", ({ target }) => {
    if (target.closest("details:not([open]) > summary")) pinned = false;
  });
  const observer = new ResizeObserver(settle);
  observer.observe(scroller);
  observer.observe(content);
  return {
    toEnd() {
      pinned = true;
      settle();
    },
    /** Keep what is in view in its place, while `change` adds to what is above it. */
    keepPlace(anchor, change) {
      const before = anchor.getBoundingClientRect().top;
      change();
      if (anchor.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - before;
    },
  };
}
