// Building the chat's elements. Strings only ever become text nodes: nothing here parses HTML.

const COPIED_MS = 1500;
const ICON_PATHS = {
  attach: "M15 7v6a5 5 0 0 1-10 0V6a3.3 3.3 0 0 1 6.6 0v7a1.6 1.6 0 0 1-3.2 0V7",
  chat: "M10 3c4.1 0 7.5 2.9 7.5 6.5S14.1 16 10 16q-1.2 0-2.3-.3L4 17l.8-3C3.4 12.8 2.5 11.3 2.5 9.5 2.5 5.9 5.9 3 10 3z",
  check: "M4 10.5l4 4 8-9",
  chevron: "M8 5l5 5-5 5",
  close: "M5 5l10 10M15 5L5 15",
  copy: "M9 7h6a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2zM3.5 12V5.5a2 2 0 0 1 2-2H12",
  down: "M10 4v12M5 11l5 5 5-5",
  edit: "M3.5 16.5l1-4 8.5-8.5a2.1 2.1 0 0 1 3 3l-8.5 8.5z",
  file: "M11 3H6a1 1 0 0 0-1 1v12a1 1 0 0 0 1 1h8a1 1 0 0 0 1-1V7zv4h4",
  folder: "M3 15V5h5l2 2h7v8z",
  new: "M9 4H6a2 2 0 0 0-2 2v8a2 2 0 0 0 2 2h8a2 2 0 0 0 2-2v-3M8.5 11.5l.5-2.5 6-6 2 2-6 6z",
  retry: "M4 4v4h4M4.5 8A6 6 0 1 1 4.3 12",
  send: "M10 16V4M5 9l5-5 5 5",
  shield: "M10 3l6 2v5c0 3-2.5 5.5-6 7-3.5-1.5-6-4-6-7V5z",
  stop: "M6.5 6.5h7v7h-7z",
  thumb: "M6.5 9l3-6a2 2 0 0 1 2 2.4L11 8h4a1.5 1.5 0 0 1 1.5 1.8l-1 5A1.5 1.5 0 0 1 14 16H3.5V9h3v7",
  tool: "M11 3L5 11h4.5L9 17l6-8h-4.5z",
};

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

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

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  path.setAttribute("d", ICON_PATHS[name]);
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("class", `i-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick, part) {
  return h("button", { class: "icon-button", part, "aria-label": label, title: label, onclick }, icon(name));
}

export function textButton(label, onclick, kind = "") {
  return h("button", { class: `button ${kind}`, part: "button", onclick }, label);
}

/** A box for one line. Its label is also its placeholder. */
export function textField(label) {
  return h("input", { class: "field", dir: "auto", "aria-label": label, placeholder: label });
}

/** Copies `text()`, or else the text of `element()`. */
export function copyButton(label, element, text = () => element().textContent) {
  const button = iconButton("copy", label, async () => {
    try {
      await navigator.clipboard.writeText(text());
      button.replaceChildren(icon("check"));
      setTimeout(() => button.replaceChildren(icon("copy")), COPIED_MS);
    } catch {
      // The clipboard is closed to pages on plain HTTP. Selected text is one keystroke from it.
      getSelection().selectAllChildren(element());
    }
  });
  return button;
}

/** Leaves what is already there alone, which keeps a selection in it and spares a screen reader. */
export function setText(node, text) {
  const old = node.textContent;
  if (old === text) return;
  const tail = node instanceof Text ? node : node.lastChild;
  if (tail && text.startsWith(old)) tail.appendData(text.slice(old.length));
  else node.textContent = text;
}

/** Set an element's text, and hide it while it has none. */
export function showText(element, text) {
  setText(element, text || "");
  element.hidden = !text;
}

export function fitToText(textarea) {
  textarea.style.height = "auto";
  if (textarea.value && textarea.scrollHeight) textarea.style.height = `${textarea.scrollHeight}px`;
}

/** Whether this key sends. A phone's keyboard has no Shift+Enter, so there Enter makes a new line. */
export function isSendKey({ key, shiftKey, isComposing, keyCode }) {
  // Safari ends a composition before the Enter that confirms it, which then has the code 229.
  return key === "Enter" && !shiftKey && !isComposing && keyCode !== 229 && !isTouchScreen();
}

/**
 * Returns a function that makes `parent`'s children show a list of items, and gives the views by key.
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
    return (views = kept);
  };
}

/** As `keyedList`, but `build(item)` gives an element, which is rebuilt whenever the item's data changes. */
export function replacingList(parent, build) {
  const keyOf = (item) => JSON.stringify(item);
  return keyedList(parent, keyOf, (item) => ({ element: build(item) }));
}

/** Returns a function that has `render` called in the next frame, once however often it is asked. */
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
