// The open session's menu: fork, rename, reset and delete.

import { sessionPath } from "../../client/transport/http.js";
import { byId } from "../dom.js";
import { shorten, titleOf } from "../format.js";
import { ask, attempt } from "../notices.js";
import { sessionLink } from "../routes.js";

const quotedTitle = (session) => `“${titleOf(session.getSnapshot())}”`;

async function rename(session) {
  const value = session.getSnapshot().title ?? "";
  const title = await ask({ title: `Rename ${quotedTitle(session)}`, confirm: "Rename", value });
  if (title?.trim()) await session.update({ title: title.trim() });
}

async function reset(session) {
  const text = "The conversation is emptied. The model and tools stay.";
  if ((await ask({ title: `Reset ${quotedTitle(session)}?`, text, confirm: "Reset" })) !== null)
    await session.reset();
}

async function remove(session) {
  const text = "Its conversation and log are removed for good.";
  if ((await ask({ title: `Delete ${quotedTitle(session)}?`, text, confirm: "Delete" })) === null) return;
  await session.delete();
  if (location.hash.startsWith(sessionLink(session.id))) location.hash = "#/";
}

/** An action applies to the session that was open when it was chosen. Returns the function that closes the
 * menu and its dialog. */
export function setUpMenu(openSession, http) {
  async function fork(session) {
    const { id } = await session.fork();
    const title = `Fork of ${shorten(titleOf(session.getSnapshot()))}`;
    await http.request("PATCH", sessionPath(id), { title });
    if (session === openSession()) location.hash = sessionLink(id);
  }

  const menu = byId("menu");
  for (const [id, action] of Object.entries({ fork, rename, reset, delete: remove })) {
    byId(id).onclick = () => {
      menu.hidePopover();
      attempt(() => action(openSession()));
    };
  }
  byId("open-menu").onclick = ({ currentTarget }) =>
    menu.style.setProperty("--menu-right", `${innerWidth - currentTarget.getBoundingClientRect().right}px`);
  return () => {
    menu.togglePopover(false);
    byId("dialog").close();
  };
}
