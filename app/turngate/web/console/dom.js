// Building the page. Strings only ever become text nodes: nothing in the console parses HTML.

const SVG = "http://www.w3.org/2000/svg";
const NEAR_END_PX = 48;
const PREVIEW_LENGTH = 160;
const ONE_LINE_LENGTH = 60;

export const byId = (id) => document.getElementById(id);

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/** Not on a phone, where focus would raise the keyboard over the conversation. */
export function focusMessageBox() {
  if (!isTouchScreen()) byId("input").focus();
}

/** An element. Function values are listeners; false, null and undefined are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

export function icon(name, className = "") {
  const svg = document.createElementNS(SVG, "svg");
  const use = svg.appendChild(document.createElementNS(SVG, "use"));
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("class", className);
  svg.setAttribute("aria-hidden", "true");
  return svg;
}

export function iconButton(name, label, onclick) {
  return h(
    "button",
    { type: "button", class: "icon-button", "aria-label": label, title: label, onclick },
    icon(name),
  );
}

/** Leaves equal text alone, which keeps a selection in it and spares a screen reader. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setBadge(element, [text, tone]) {
  setText(element, text);
  element.dataset.tone = tone;
  return element;
}

export const badge = (label) => setBadge(h("span", { class: "badge" }), label);

export const previewOf = (value) => (JSON.stringify(value) ?? "").slice(0, PREVIEW_LENGTH);

export function valueBlock(value) {
  if (typeof value === "string") return h("pre", { class: "value" }, value);
  const spread = JSON.stringify(value, null, 2);
  return h(
    "pre",
    { class: "value" },
    spread.length > ONE_LINE_LENGTH ? spread : spread.replace(/\n */g, " "),
  );
}

/**
 * Returns a function that makes `parent`'s children show a list of items.
 * `create(item)` gives `{element, update?}` once for each key, so focus, selection and open details last.
 */
export function keyedList(parent, keyOf, create) {
  let views = new Map();
  return (items) => {
    const wanted = new Map(items.map((item, index) => [keyOf(item, index), item]));
    for (const [key, view] of views) if (!wanted.has(key)) view.element.remove();
    const kept = new Map();
    let next = parent.firstChild;
    for (const [key, item] of wanted) {
      const view = views.get(key) ?? create(item);
      view.update?.(item);
      kept.set(key, view);
      if (view.element === next) next = next.nextSibling;
      else parent.insertBefore(view.element, next);
    }
    views = kept;
  };
}

/** Keep `scroller` at its end as `content` grows, unless the reader has scrolled up. Returns "go to the end". */
export function autoScroll(scroller, content) {
  let pinned = true;
  let top = 0;
  const toEnd = () => {
    pinned = true;
    scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
  };
  scroller.addEventListener("scroll", () => {
    const nearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
    pinned = nearEnd || (pinned && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  // Do not scroll away from something that the reader has just expanded.
  scroller.addEventListener("click", ({ target }) => {
    if (target.closest("details:not([open]) > summary")) pinned = false;
  });
  const observer = new ResizeObserver(() => pinned && toEnd());
  observer.observe(scroller);
  observer.observe(content);
  return toEnd;
}

/** Calls `render` at most once a frame. */
export function perFrame(render) {
  let scheduled = false;
  return () => {
    if (scheduled) return;
    scheduled = true;
    requestAnimationFrame(() => {
      scheduled = false;
      render();
    });
  };
}

/** Run `refresh`, which must not throw, every `interval` ms while the page is in view. */
export function poll(refresh, interval) {
  setTimeout(async () => {
    if (!document.hidden) await refresh();
    poll(refresh, interval);
  }, interval);
}
