// The custom element: its attributes and properties, and its life in the page. chat.d.ts documents them.

import { withStorage } from "../storage.js";
import { ChatController } from "./controller.js";
import { DEFAULT_LABELS } from "./labels.js";
import { AGENT_STYLES } from "./styles/agent.js";
import { BASE_STYLES } from "./styles/base.js";
import { DOCK_STYLES } from "./styles/dock.js";
import { FRAME_STYLES } from "./styles/frame.js";
import { MESSAGE_STYLES } from "./styles/messages.js";
import { PROSE_STYLES } from "./styles/prose.js";
import { frameView } from "./views/frame.js";

const CONNECTION_ATTRIBUTES = ["url", "token", "token-url", "agent", "remember", "session-id", "webmcp"];
const CHAT_PROPERTIES = [
  "tools",
  "context",
  "suggestions",
  "labels",
  "renderers",
  "sendOptions",
  "createSession",
  "token",
  "session",
];
let chatStyleSheet;

/** A server that renders the page imports this too, and has no `HTMLElement`. */
export class TurngateChat extends (globalThis.HTMLElement ?? Object) {
  static observedAttributes = [
    ...CONNECTION_ATTRIBUTES,
    "mode",
    "open",
    "placeholder",
    "readonly",
    "workspace",
  ];
  #chat = new ChatController(this);
  #values = {};
  #scheduled = false;
  /** What the view was built from. */
  #builtFrom;

  static {
    for (const name of CHAT_PROPERTIES.filter((name) => !Object.hasOwn(this.prototype, name)))
      Object.defineProperty(this.prototype, name, {
        get() {
          return this.#values[name];
        },
        set(value) {
          this.#values[name] = value ?? undefined;
          this.#schedule();
        },
      });
  }

  constructor() {
    super();
    if (!chatStyleSheet) {
      // Unlike a <style> element, this needs nothing from the page's Content-Security-Policy.
      chatStyleSheet = new CSSStyleSheet();
      chatStyleSheet.replaceSync(
        BASE_STYLES + FRAME_STYLES + MESSAGE_STYLES + PROSE_STYLES + DOCK_STYLES + AGENT_STYLES,
      );
    }
    this.attachShadow({ mode: "open" }).adoptedStyleSheets = [chatStyleSheet];
    // A property that was set before the element was defined hides its setter.
    for (const name of CHAT_PROPERTIES.filter((name) => Object.hasOwn(this, name))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
  }

  get session() {
    return this.#chat.connection.session;
  }

  set session(session) {
    const { connection } = this.#chat;
    if (session ? session !== connection.session : connection.session || connection.state.connection)
      connection.showGiven(session ?? null);
    this.#schedule();
  }

  get token() {
    return this.#values.token ?? this.getAttribute("token");
  }

  set token(token) {
    // A framework passes a new function each time it renders. Another string may be another user.
    if (token !== this.token && typeof token !== "function") this.#chat.connection.pause(true);
    this.#values.token = token;
    this.#schedule();
  }

  async send(text) {
    return this.#chat.send(text);
  }

  newChat() {
    if (this.#chat.connection.canStartNewChat) this.#chat.connection.startNewChat();
  }

  focus() {
    this.#chat.view?.focus();
  }

  connectedCallback() {
    addEventListener("pageshow", this.#onReturn);
    this.#restoreBubble();
    this.#schedule();
  }

  /** While this page was in the back/forward cache, another may have changed or sent the draft. */
  #onReturn = ({ persisted }) => {
    if (!persisted) return;
    this.#chat.outbox.draft.reloadText();
    this.#restoreBubble();
    this.#schedule();
  };

  #restoreBubble() {
    const left = this.#storedBubble;
    if (left && this.getAttribute("mode") === "bubble") this.toggleAttribute("open", left === "open");
  }

  disconnectedCallback() {
    removeEventListener("pageshow", this.#onReturn);
    this.#schedule();
  }

  attributeChangedCallback(name, before, value) {
    if (before === value) return;
    if (CONNECTION_ATTRIBUTES.includes(name)) this.#chat.connection.pause(name.startsWith("token"));
    if (name === "open") {
      // An `open` in the page's HTML is only how the bubble begins.
      if (this.#builtFrom) this.#storedBubble = value === null ? "closed" : "open";
      this.#chat.emit("toggle", value !== null);
    }
    this.#schedule();
  }

  /** "open" or "closed" once this tab has used the bubble, so that the next page shows it the same way. */
  get #storedBubble() {
    return withStorage("sessionStorage", (storage) => storage.getItem(this.#bubbleItem));
  }

  set #storedBubble(state) {
    withStorage("sessionStorage", (storage) => storage.setItem(this.#bubbleItem, state));
  }

  get #bubbleItem() {
    return `turngate.bubble.${this.getAttribute("remember") ?? ""}`;
  }

  /** Changes are applied together, so that a script can set several, or move the element, at no cost. */
  #schedule() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    queueMicrotask(() => {
      this.#scheduled = false;
      if (this.isConnected) this.#apply();
      else this.#chat.connection.pause(true);
    });
  }

  #apply() {
    const chat = this.#chat;
    if (!chat.outbox.draft) chat.selectDraft();
    const source = JSON.stringify([this.labels, Object.keys(this.renderers ?? {})]);
    if (source !== this.#builtFrom) {
      this.#builtFrom = source;
      chat.labels = { ...DEFAULT_LABELS, ...this.labels };
      chat.view = frameView(chat);
      this.shadowRoot.replaceChildren(chat.view.element);
    }
    // A visitor who never opens the bubble costs no session.
    const wanted = this.getAttribute("mode") !== "bubble" || this.hasAttribute("open") || this.#storedBubble;
    if (wanted && !chat.connection.state.connection) chat.connection.start();
    chat.offerTools();
    chat.view.update();
    chat.render();
  }
}
