// Opening and closing the side panes, which are drawers on a narrow screen.

import { byId } from "./dom.js";
import { onDevice } from "./storage.js";

const OPENERS = { sidebar: "open-sidebar", inspector: "toggle-inspector" };
const NAMES = Object.keys(OPENERS);

const isDrawer = (name) => getComputedStyle(byId(name)).position === "absolute";
const isOpen = (name) => byId("app").classList.contains(`${name}-open`);
const openDrawer = () => NAMES.find((name) => isOpen(name) && isDrawer(name));

/** `onChange` is called whenever a pane opens or closes. */
export function setUpPanes(onChange) {
  function show(name, open) {
    byId("app").classList.toggle(`${name}-open`, open);
    byId(OPENERS[name]).ariaExpanded = String(open);
    const drawer = openDrawer();
    for (const id of ["main", "skip", ...NAMES]) byId(id).inert = Boolean(drawer) && id !== drawer;
    onChange();
  }

  function choose(name, open) {
    show(name, open);
    if (!isDrawer(name)) onDevice.set(name, open ? "open" : "closed");
    if (!open) byId(OPENERS[name]).focus();
    else if (isDrawer(name)) byId(`close-${name}`).focus();
  }

  function closeDrawer() {
    const name = openDrawer();
    if (name) choose(name, false);
  }

  let layout;
  function fitScreen() {
    if (layout === (layout = NAMES.map(isDrawer).join())) return;
    show("sidebar", false);
    show("inspector", !isDrawer("inspector") && onDevice.get("inspector") !== "closed");
  }

  for (const name of NAMES) {
    byId(OPENERS[name]).onclick = () => choose(name, !isOpen(name));
    byId(`close-${name}`).onclick = () => choose(name, false);
  }
  byId("scrim").onclick = closeDrawer;
  byId("sidebar").addEventListener("click", ({ target }) => target.closest("a") && closeDrawer());
  addEventListener("keydown", ({ key }) => key === "Escape" && closeDrawer());
  addEventListener("resize", fitScreen);
  fitScreen();
  return { open: (name) => choose(name, true), closeDrawer };
}
