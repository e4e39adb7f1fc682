/** `<turngate-chat>`: a whole chat in one element. Importing this module defines it. */

import type {
  GatewayOptions,
  SendOptions,
  Session,
  State,
  ToolCall,
  Tools,
  TurngateError,
} from "./client.js";

export { connect, Turngate, TurngateError } from "./client.js";

/**
 * Attributes: `token-url`, `token`, `url`, `agent`, `remember`, `session-id`, `placeholder`, `readonly`, `webmcp`,
 * `mode` (`inline` or `bubble`) and `open`.
 */
export class TurngateChat extends HTMLElement {
  /** The session that is shown. One that you set stays yours to close. */
  session: Session | null;
  /** A token or a function that gets one, in place of the attributes `token` and `token-url`. */
  token?: GatewayOptions["token"] | null;
  /** The tools that run in this page. */
  tools?: Tools;
  /** Where things stand in the page, for the model alone. Called for each turn. An object is sent as JSON. */
  context?: () => unknown;
  /** First messages, offered while the chat is empty. */
  suggestions?: readonly (string | { label: string; text: string })[];
  /** Words to use instead of the English ones in `chat/labels.js`. */
  labels?: Record<string, string>;
  /** By a tool's name, what to show for a call. Called whenever the call changes. Null shows the usual line. */
  renderers?: Record<string, (call: ShownCall) => Node | string | false | null | undefined>;
  /** Added to each message. An operator who writes in a user's session sets `origin: "app"`. */
  sendOptions?: Pick<SendOptions, "origin" | "modelSettings" | "enforceQuota">;
  /** With no session and no token, makes the session for a first message. The element closes it. */
  createSession?: (first: { text: string }) => Promise<Session>;
  /** Send a message as the user. Resolves to false if it went into the message box instead. */
  send(text: string): Promise<boolean>;
  /** Start a new session, unless the page or the token's route chose this one. The old one is not deleted. */
  newChat(): void;
}

export interface ShownCall extends Omit<ToolCall, "status"> {
  /** `"waiting"` is for an approval. */
  readonly status: ToolCall["status"] | "waiting" | "denied";
}

declare global {
  interface HTMLElementTagNameMap {
    "turngate-chat": TurngateChat;
  }
  interface HTMLElementEventMap {
    /** Another session is shown, or none. */
    "turngate-session": CustomEvent<Session | null>;
    /** Something has changed. With no session, the state has no messages and none of a session's settings. */
    "turngate-change": CustomEvent<Pick<State, "messages" | "approvals" | "status"> & Partial<State>>;
    /** An error that the chat has shown. */
    "turngate-error": CustomEvent<TurngateError | Error>;
    /** The bubble has opened or closed. */
    "turngate-toggle": CustomEvent<boolean>;
  }
}
