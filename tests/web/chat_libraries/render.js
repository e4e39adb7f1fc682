import { createElement, StrictMode } from "react";
import { createRoot } from "react-dom/client";

export function render(component) {
  createRoot(document.getElementById("root")).render(
    createElement(StrictMode, null, createElement(component)),
  );
}
