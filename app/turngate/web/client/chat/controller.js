// The chat's state and actions, which its views share. It knows nothing of their elements.

import { Activity } from "./activity.js";
import { attachmentsOf } from "./attachments.js";
import { withoutRepeats } from "./clicks.js";
import { ChatConnection } from "./connection.js";
import { perFrame } from "./dom.js";
import { DEFAULT_LABELS, fillLabel } from "./labels.js";
import { Outbox, untilAccepted } from "./outbox.js";
import { RenderedCalls } from "./renderers.js";

export class ChatController {
  labels = DEFAULT_LABELS;
  outbox = new Outbox(this);
  activity = new Activity();
  /** `{text, isError}`, shown above the message box until the next action. */
  notice = null;
  /** What `frameView` gave, once the element is in a page. */
  view;
  #seen = { status: "idle", approvals: [] };
  #regenerating = false;

  constructor(host) {
    this.host = host;
    this.rendered = new RenderedCalls(host);
    this.connection = new ChatConnection(host, {
      session: (keepTyped) => this.#onSession(keepTyped),
      state: () => this.#onState(),
    });
  }

  get busy() {
    const { status, connection } = this.connection.state;
    return status !== "idle" && connection !== "closed";
  }

  get readonly() {
    return this.host.hasAttribute("readonly");
  }

  get speaksAsUser() {
    return !this.host.sendOptions?.origin;
  }

  /** Draw the state in the next frame. */
  render = perFrame(() => {
    if (!this.host.isConnected) return;
    this.view?.update();
    this.rendered.sweep();
  });

  /** Change to the session's draft. A session that a reload would not find again uses the draft of a new chat. */
  selectDraft(keepTyped = false) {
    const { session, canStartNewChat } = this.connection;
    const remember = this.host.getAttribute("remember");
    const survivesReload = session && (remember || !canStartNewChat);
    this.outbox.select(survivesReload ? session.id : `new.${remember ?? this.host.id}`, keepTyped);
  }

  emit(name, detail) {
    this.host.dispatchEvent(new CustomEvent(`turngate-${name}`, { detail, bubbles: true, composed: true }));
  }

  notify(text, isError = false) {
    this.notice = text ? { text, isError } : null;
    this.render();
  }

  fail(error) {
    if (error.kind === "closed") return;
    this.notify(error.message ?? String(error), true);
    this.emit("error", error);
  }

  /** Run `action(session)`, show what it throws, and resolve to whether it worked. */
  async attempt(action) {
    this.notify("");
    try {
      await action(this.connection.session);
      return true;
    } catch (error) {
      this.fail(error);
      return false;
    }
  }

  offerTools() {
    this.connection.offerTools().catch((error) => this.fail(error));
  }

  focusBox() {
    this.view?.focusBox();
  }

  async turnOptions() {
    const context = await this.host.context?.();
    const text = context == null || typeof context === "string" ? context : JSON.stringify(context);
    return { ...this.host.sendOptions, ...(text != null && { context: text }) };
  }

  send(text, options) {
    if (!this.outbox.draft) this.selectDraft();
    this.notify("");
    this.view?.toEnd();
    return this.outbox.send(text, options);
  }

  /** Take a queued message back, into the box. */
  cancel = withoutRepeats(async (message) => {
    const { draft } = this.outbox;
    if (!(await this.attempt((session) => session.stop(message.turnId)))) return;
    draft.putBack({ text: message.text, attachments: attachmentsOf(message) });
    this.notify(this.labels.cancelled);
    this.focusBox();
  });

  async regenerate(turnId) {
    if (this.#regenerating) return;
    this.#regenerating = true;
    this.focusBox();
    this.view.toEnd();
    await this.attempt(async (session) => {
      const options = await this.turnOptions();
      await untilAccepted((onAccepted) => session.regenerate(turnId, { ...options, onAccepted }));
    });
    this.#regenerating = false;
  }

  /** Ask the model to go on after a turn that did not finish. Unlike a retry, this keeps that turn's calls. */
  carryOn = withoutRepeats(() => {
    this.focusBox();
    this.send(this.labels.carryOnMessage);
  });

  #onSession(keepTyped) {
    const { session } = this.connection;
    this.notice = null;
    this.selectDraft(keepTyped);
    this.view?.restart();
    const activity = (this.activity = new Activity());
    const onChange = () => {
      this.render();
      return activity === this.activity;
    };
    if (session) activity.watch(session, onChange).catch(() => {}); // the state has the same error
    this.offerTools();
    this.emit("session", session);
  }

  #onState() {
    const [before, state] = [this.#seen, (this.#seen = this.connection.state)];
    const [asked] = state.approvals;
    if (this.outbox.draft) this.outbox.markShown(state.messages);
    if (state.error && state.error !== before.error) {
      if (state.connection === "closed") this.emit("error", state.error);
      else this.fail(state.error);
    }
    if (asked && asked.requestId !== before.approvals[0]?.requestId)
      this.view?.announce(fillLabel(this.labels.needsApproval, { name: asked.toolName }));
    if (state.status === "idle" && before.status !== "idle" && state.connection === "open")
      this.view?.announceAnswer();
    this.render();
    this.emit("change", state);
  }
}
