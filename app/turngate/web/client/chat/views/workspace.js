// The session's workspace: a button, and the dialog in which its folders and files unfold.

import { saveBlob } from "../attachments.js";
import { h, icon, iconButton, textButton } from "../dom.js";
import { fillLabel } from "../labels.js";

const MAX_PREVIEW_BYTES = 2 ** 20;
const MAX_ENTRIES_SHOWN = 1000;

export function workspaceView({ labels, connection }) {
  const tree = h("div", { class: "tree" });
  const title = h("span", { class: "title" }, labels.workspace);
  const header = h(
    "div",
    { class: "header" },
    title,
    iconButton("close", labels.dismiss, () => dialog.close()),
  );
  const dialog = h("dialog", { part: "workspace", "aria-label": labels.workspace }, header, tree);
  const open = () => {
    fill(tree, folder(""));
    dialog.showModal();
  };
  const muted = (text) => h("p", { class: "muted" }, text);

  async function fill(parent, loading) {
    const content = h("div");
    parent.replaceChildren(content);
    content.append(...(await loading.catch(({ message }) => [muted(message)])).filter(Boolean));
  }

  async function folder(path) {
    const entries = await connection.session.listWorkspace(path);
    const shown = entries
      .slice(0, MAX_ENTRIES_SHOWN)
      .map((entry) => entryView(`${path}/${entry.name}`, entry));
    if (entries.length > shown.length)
      shown.push(muted(fillLabel(labels.manyEntries, { limit: shown.length })));
    return shown.length ? shown : [muted(labels.emptyFolder)];
  }

  async function file(path, { name, size }) {
    const { session } = connection;
    const text = size <= MAX_PREVIEW_BYTES && (await (await session.readWorkspace(path)).text());
    const save = () =>
      session.readWorkspace(path).then(
        (blob) => saveBlob(blob, name),
        ({ message }) => download.replaceWith(muted(message)),
      );
    const download = textButton(fillLabel(labels.download, { name }), save);
    return [text && !text.includes("\0") && h("pre", { dir: "ltr" }, text), download];
  }

  function entryView(path, entry) {
    const isFolder = entry.type === "directory";
    const body = h("div");
    const size = entry.type === "file" && `${Math.ceil(entry.size / 1000).toLocaleString()} kB`;
    const summary = h(
      "summary",
      {},
      icon(isFolder ? "folder" : "file"),
      h("span", { class: "preview", dir: "auto" }, entry.name),
      size && muted(size),
      icon("chevron"),
    );
    const ontoggle = ({ target }) =>
      void (target.open && fill(body, (isFolder ? folder : file)(path, entry)));
    return h("details", { ontoggle }, summary, body);
  }

  return { button: iconButton("folder", labels.workspace, open, "open-workspace"), dialog };
}
