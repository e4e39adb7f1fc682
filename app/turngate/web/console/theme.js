// Light, dark, or as the system has it.

import { onDevice } from "./storage.js";

const root = document.documentElement;

export function restoreTheme() {
  root.dataset.theme = onDevice.get("theme") ?? "system";
}

export function setTheme(theme) {
  root.dataset.theme = theme;
  onDevice.set("theme", theme);
}

export function otherTheme() {
  const { theme } = root.dataset;
  const dark = theme === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark";
  return dark ? "light" : "dark";
}
