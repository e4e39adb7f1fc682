// First messages that show what the gateway does. `demo/echo` has lines for them, in console_tour.py.

import { withoutRepeats } from "../../client/chat/clicks.js";
import { h } from "../../client/chat/dom.js";
import { byId, focusMessageBox, spriteIcon } from "../dom.js";
import { otherTheme } from "../theme.js";

const SUGGESTIONS = [
  {
    icon: "image",
    title: "Draw a sunset",
    note: "A tool paints in this page, and returns the picture.",
    prompt: () => "Draw a sunset over the sea.",
  },
  {
    icon: "theme",
    title: "Change the theme",
    note: "The tool waits for your approval before it runs.",
    prompt: () => `Switch this page to its ${otherTheme()} theme.`,
  },
  {
    icon: "reset",
    title: "Reload in mid-answer",
    note: "The answer goes on, and no word is lost.",
    prompt: () => "What happens if I reload while you answer?",
  },
  {
    icon: "clock",
    title: "Read my clock",
    note: "Tells the model what only this device knows.",
    prompt: () => "What time is it where I am?",
  },
];

/** Returns a function that offers, above the message box, those that are not among `messages` yet. */
export function setUpSuggestions(chat) {
  const chips = SUGGESTIONS.map(({ icon: name, title, note, prompt }) => {
    const onclick = withoutRepeats(() => {
      focusMessageBox();
      chat.send(prompt());
    });
    const card = [spriteIcon(name), h("strong", {}, title), h("span", { class: "note" }, note)];
    byId("suggestions").append(h("button", { class: "suggestion", onclick }, card));
    return byId("chips").appendChild(h("button", { class: "button", onclick }, spriteIcon(name), title));
  });
  return (messages) =>
    SUGGESTIONS.forEach(({ prompt }, at) => {
      const suggested = prompt();
      chips[at].hidden = messages.some(({ text }) => text === suggested);
    });
}
