// What a person has typed and the gateway does not have yet, kept for each conversation through a reload.

import { parseJson } from "../json.js";
import { withStorage } from "../storage.js";

export const DRAFT_ITEM = "turngate.draft.";

export class Draft {
  /** What is in the message box. Attachments last only as long as the page. */
  text = "";
  attachments = [];
  /** The text in each open editor, by the id of the turn whose message it would replace. */
  edits = {};
  /** Messages that were sent and are not confirmed: `{key, text, attachments, steer, inputsBefore, replaces, options, sessionId}`. */
  outbox = [];
  /** A message that went back in the box, and may have arrived. Sent again unchanged, it keeps its key. */
  doubtful = null;
  #item;

  constructor(name) {
    this.#item = DRAFT_ITEM + name;
    Object.assign(this, this.#read());
  }

  reloadText() {
    const stored = this.#read();
    if (stored) Object.assign(this, { text: stored.text ?? "", edits: stored.edits ?? {} });
  }

  #read() {
    return withStorage("sessionStorage", (storage) => parseJson(storage.getItem(this.#item) ?? "") ?? {});
  }

  get isEmpty() {
    return !this.text && !this.attachments.length && !this.outbox.length && !Object.keys(this.edits).length;
  }

  save() {
    const stored = ({ attachments, uploaded, sending, shown, ...message }) => ({
      ...message,
      attachments: [],
      lostFiles: message.lostFiles || attachments.length > 0,
    });
    const { text, edits, outbox, doubtful } = this;
    const json = JSON.stringify({
      text,
      edits,
      outbox: outbox.map(stored),
      doubtful: doubtful && stored(doubtful),
    });
    withStorage("sessionStorage", (storage) => {
      // If there is no room for the new one, the old one must not come back.
      storage.removeItem(this.#item);
      if (!this.isEmpty) storage.setItem(this.#item, json);
    });
  }

  /** Put a message back in the box, before whatever has been typed since. */
  putBack({ text, attachments }) {
    this.text = [text, this.text].filter(Boolean).join("\n");
    this.attachments = [...attachments, ...this.attachments];
    this.save();
  }

  /** An edit of a message that is not among `messages` has no editor, so its text goes in the box. */
  putBackStrandedEdits(messages) {
    for (const [turnId, text] of Object.entries(this.edits)) {
      if (messages.some((message) => message.turnId === turnId)) continue;
      delete this.edits[turnId];
      this.putBack({ text, attachments: [] });
    }
  }

  /** Take over all that `other` holds. */
  absorb(other) {
    this.outbox.push(...other.outbox.splice(0));
    this.text = [this.text, other.text].filter(Boolean).join("\n");
    this.attachments.push(...other.attachments.splice(0));
    Object.assign(this.edits, other.edits);
    Object.assign(other, { text: "", edits: {} });
    other.save();
    this.save();
  }
}
