// The open session's menu: fork, rename, reset and delete.

import { byId } from "./dom.js";
import { ask, attempt, closeDialog } from "./notices.js";
import { titleOf } from "./sessions.js";

const nameOf = (session) => `“${titleOf(session.getSnapshot())}”`;

async function rename(session) {
  const value = session.getSnapshot().title ?? "";
  const title = await ask({ title: `Rename ${nameOf(session)}`, confirm: "Rename", value });
  if (title?.trim()) await session.update({ title: title.trim() });
}

async function reset(session) {
  const text = "The conversation is emptied. The model and tools stay.";
  if ((await ask({ title: `Reset ${nameOf(session)}?`, text, confirm: "Reset" })) !== null)
    await session.reset();
}

async function remove(session) {
  const text = "Its conversation and log are removed for good.";
  if ((await ask({ title: `Delete ${nameOf(session)}?`, text, confirm: "Delete" })) === null) return;
  await session.delete();
  location.hash = "#/";
}

/** An action applies to the session that was open when it was chosen. Returns the function that closes the
 * menu and its dialog. */
export function setUpMenu(openSession, fork) {
  const menu = byId("menu");
  for (const [id, action] of Object.entries({ fork: () => fork(), rename, reset, delete: remove })) {
    byId(id).onclick = () => {
      menu.hidePopover();
      attempt(() => action(openSession()));
    };
  }
  byId("open-menu").onclick = ({ currentTarget }) =>
    menu.style.setProperty("--menu-right", `${innerWidth - currentTarget.getBoundingClientRect().right}px`);
  return () => {
    menu.togglePopover(false);
    closeDialog();
  };
}
