// Sending what was typed. A message stays in its draft's outbox until the gateway confirms it, and keeps one
// idempotency key, so it arrives once or goes back in the box.

import { randomKey } from "../transport/http.js";
import { attachmentOptions } from "./attachments.js";
import { Draft } from "./drafts.js";

/** Resolves once the gateway has accepted the turn that `start(onAccepted)` starts, without waiting for its end. */
export const untilAccepted = (start) => new Promise((resolve, reject) => start(resolve).catch(reject));

/** The session shows no copy of a steer while it is sent. Each steer that arrives adds one to this count. */
const countInputs = (messages) =>
  messages.filter(({ role, status }) => role === "user" && status === "done").length;

export class Outbox {
  /** The draft of the conversation that is shown. */
  draft;
  #chat;
  #drafts = new Map();

  constructor(chat) {
    this.#chat = chat;
  }

  /** Change to the draft of that name. With `keepTyped`, what is typed goes along. */
  select(name, keepTyped) {
    const before = this.draft;
    this.draft = this.#drafts.get(name) ?? new Draft(name);
    for (const [other, { isEmpty }] of this.#drafts) if (isEmpty) this.#drafts.delete(other);
    this.#drafts.set(name, this.draft);
    if (keepTyped && before !== this.draft) this.draft.absorb(before);
    const { session, connectsItself } = this.#chat.connection;
    const left = this.draft.outbox.filter(({ sending }) => !sending);
    if (session) for (const message of left) this.#recover(message);
    // These waited for `createSession`, which only a new message calls again.
    else if (!connectsItself && this.#chat.host.createSession)
      for (const message of left.reverse()) this.#settle(message, true);
  }

  /** The messages that the session does not show yet, as while it opens or a file uploads. */
  get unshown() {
    return this.draft.outbox.filter(({ shown }) => !shown);
  }

  /** Note which messages the session has begun to show. Its events may do that before it confirms them. */
  markShown(messages) {
    for (const message of this.draft.outbox)
      message.shown ||= message.steer
        ? countInputs(messages) > message.inputsBefore
        : messages.some(({ status, text }) => status === "sending" && text === message.text);
  }

  /** With `steer` it joins the running turn, and with `replaces` it takes the place of that turn. */
  send(text, { attachments = [], steer, replaces } = {}) {
    const { doubtful } = this.draft;
    const again =
      doubtful?.text === text &&
      doubtful.attachments.length === attachments.length &&
      doubtful.attachments.every((each, at) => each === attachments[at]);
    const message = again ? doubtful : { key: randomKey(), text, attachments, steer, replaces };
    message.inputsBefore = countInputs(this.#chat.connection.state.messages) + this.unshown.length;
    this.draft.doubtful = null;
    this.draft.outbox.push(message);
    this.draft.save();
    return this.#deliver(message);
  }

  /** A message from before a reload. The key makes it safe to send again, but only whole and to its session. */
  #recover(message) {
    const { session, state } = this.#chat.connection;
    if (!message.lostFiles && (message.sessionId ?? session.id) === session.id) return this.#deliver(message);
    const last = state.messages.findLast(({ role }) => role === "user");
    const arrived = last?.text === message.text && (last.images.length || last.files);
    this.#settle(message, !arrived);
    if (!arrived && message.lostFiles) this.#chat.notify(this.#chat.labels.attachAgain);
  }

  /** Resolves to whether the gateway took the message. */
  async #deliver(message) {
    const { connection, host } = this.#chat;
    Object.assign(message, { sending: true, shown: false });
    this.#chat.render();
    try {
      const session = await connection.ready({ text: message.text });
      // A repeat must be the same request, so it keeps the context of the first.
      message.options ??= await this.#chat.turnOptions();
      message.sessionId = session.id;
      this.#draftOf(message).save();
      await this.#post(session, message);
      this.#settle(message, false);
      return true;
    } catch (error) {
      const draft = this.#draftOf(message);
      // A refusal is certain. A session that closed leaves it open whether the message arrived.
      if (["closed", "unauthenticated", "unavailable"].includes(error.kind)) draft.doubtful = message;
      this.#settle(message, true);
      if (host.isConnected && draft === this.draft && error !== connection.state.error)
        this.#chat.fail(error);
      return false;
    }
  }

  async #post(session, message) {
    const { key: idempotencyKey, text, attachments, options } = message;
    for (;;) {
      try {
        if (message.steer) return await session.steer(text, { idempotencyKey });
        // Files are uploaded once, because another upload would make it another request.
        message.uploaded ??= await attachmentOptions(session, attachments);
        const edit = message.replaces && { replaceTurnId: message.replaces };
        return await untilAccepted((onAccepted) =>
          session.send(text, { ...options, ...message.uploaded, ...edit, idempotencyKey, onAccepted }),
        );
      } catch (error) {
        // The answer ended before the steer reached it, so it is the next message.
        if (message.steer && error.kind === "no_active_turn") message.steer = false;
        else if (error.kind !== "disconnected" || !(message.steer || message.uploaded)) throw error;
      }
    }
  }

  #draftOf(message) {
    return [...this.#drafts.values()].find(({ outbox }) => outbox.includes(message));
  }

  #settle(message, putBack) {
    const draft = this.#draftOf(message);
    draft.outbox.splice(draft.outbox.indexOf(message), 1);
    if (putBack) draft.putBack(message);
    else draft.save();
    this.#chat.render();
  }
}
