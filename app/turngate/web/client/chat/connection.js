// Which session the chat shows: one that it opens from its attributes, or one that the page gave it.

import { connect } from "../client.js";
import { closedError, ignoring } from "../errors.js";
import { backoff } from "../transport/backoff.js";
import { tokenRoute } from "./token-url.js";

const NO_SESSION = { messages: [], approvals: [], scheduledTurns: [], tools: [], status: "idle" };

export class ChatConnection {
  session = null;
  /** The session's snapshot; or one with no messages, whose `connection` is unset while nothing is tried. */
  state = NO_SESSION;
  #host;
  #listener;
  #opening = null;
  /** The page gave the session, and will close it. */
  #givenByPage = false;
  #unsubscribe;
  /** The session to return to after a failure or with a new token. */
  #lastId;
  /** The token's route chose the session. */
  #pinned = false;
  /** The tools that the session was last given. */
  #tools;
  #failures = 0;
  #retry;

  /** `listener.session(keepTyped)` is told of another session, and whether what is typed moves to it.
   * `listener.state()` is told of every change. */
  constructor(host, listener) {
    this.#host = host;
    this.#listener = listener;
  }

  /** Whether the attributes say how to connect. */
  get connectsItself() {
    return (
      !this.#givenByPage &&
      Boolean(this.#host.token || this.#attribute("token-url") || this.#attribute("url"))
    );
  }

  get canStartNewChat() {
    return this.connectsItself && !this.#attribute("session-id") && !this.#pinned;
  }

  /** Connect, unless that is done or under way. With `quietly`, `state` keeps the last failure meanwhile. */
  start(quietly) {
    if (this.connectsItself) this.ready(undefined, quietly).catch(() => {}); // `state` has the error
  }

  /** The session, which is opened or created if need be. `first` is the message that needs it. */
  async ready(first, quietly) {
    if (this.session && (this.#givenByPage || this.state.connection !== "closed")) return this.session;
    const create = this.#host.createSession;
    if (!this.connectsItself && !create) throw new Error("<turngate-chat> needs token-url, token or session");
    if (!quietly && this.state.connection !== "connecting")
      this.#set({ ...this.state, connection: "connecting", error: null });
    return (this.#opening ??= this.#open(async () =>
      this.connectsItself ? this.#connect() : create(first),
    ));
  }

  /** Show the page's session, or with null none. */
  showGiven(session) {
    this.leave();
    this.#givenByPage = Boolean(session);
    if (session) this.#show(session, false);
  }

  /** Stop showing the session. With `mayReturn`, the next `start` opens it again, if the token allows that. */
  leave({ mayReturn = false, keepTyped = false } = {}) {
    this.#release();
    if (!mayReturn) this.#lastId = undefined;
    this.#givenByPage = false;
    this.session = this.#opening = null;
    this.state = NO_SESSION;
    this.#listener.session(keepTyped);
    this.#listener.state();
  }

  /** The element has left the page, or its attributes have changed. */
  pause(mayReturn) {
    if (!this.#givenByPage && (this.session || this.state.connection)) this.leave({ mayReturn });
  }

  startNewChat() {
    this.session?.forget();
    this.leave({ keepTyped: true });
    this.start();
  }

  #attribute(name) {
    return this.#host.getAttribute(name)?.trim() || undefined;
  }

  async #connect() {
    const route = this.#attribute("token-url") && tokenRoute(this.#attribute("token-url"));
    const given = () =>
      typeof this.#host.token === "function" ? this.#host.token() : (this.#host.token ?? "");
    const fetchToken = route || given;
    let first = await fetchToken();
    this.#pinned = Boolean(first?.sessionId);
    const sessionId = this.#attribute("session-id") ?? first?.sessionId;
    const token = () => {
      const next = first ?? fetchToken();
      first = null;
      return next;
    };
    const options = {
      url: this.#attribute("url"),
      token,
      webmcp: this.#host.hasAttribute("webmcp"),
      tools: (this.#tools = this.#host.tools),
    };
    const remember = this.#attribute("remember");
    const returning = this.#lastId && !sessionId && !remember;
    const last =
      returning && (await connect({ ...options, sessionId: this.#lastId }).catch(ignoring("not_found")));
    return last || connect({ ...options, sessionId, remember, agent: this.#attribute("agent") });
  }

  /** Give the session the element's tools. With none, a session that the page gave keeps its own. */
  async offerTools() {
    const { tools } = this.#host;
    if (!this.session || tools === this.#tools) return;
    this.#tools = tools;
    await this.session.setTools(tools ?? {});
  }

  #open(open) {
    clearTimeout(this.#retry);
    const opening = open().then(
      (session) => {
        if (this.#opening !== opening) {
          session.close();
          throw closedError();
        }
        this.#release();
        [this.#opening, this.#failures, this.#lastId] = [null, 0, session.id];
        this.#show(session, true);
        return session;
      },
      (error) => {
        if (this.#opening !== opening) throw closedError();
        this.#opening = null;
        this.#set(this.connectsItself ? { ...this.state, connection: "closed", error } : NO_SESSION);
        if (error.retryable) this.#retry = setTimeout(() => this.start(true), backoff(++this.#failures));
        throw error;
      },
    );
    return opening;
  }

  #show(session, keepTyped) {
    this.session = session;
    this.state = session.getSnapshot();
    if (!this.connectsItself) this.#tools = undefined;
    this.#unsubscribe = session.subscribe((state) => this.#set(state));
    this.#listener.session(keepTyped);
  }

  #set(state) {
    this.state = state;
    this.#listener.state();
  }

  #release() {
    clearTimeout(this.#retry);
    this.#unsubscribe?.();
    if (!this.#givenByPage) this.session?.close();
  }
}
