// Defines <turngate-chat>. chat.d.ts documents it.
//
// The gateway serves this file joined with the client and chat/ into one module, so top-level names are
// unique across them all.

import { TurngateChat } from "./chat/element.js";
import { connect, Turngate } from "./client.js";
import { TurngateError } from "./errors.js";

export { connect, Turngate, TurngateChat, TurngateError };

if (globalThis.customElements && !customElements.get("turngate-chat"))
  customElements.define("turngate-chat", TurngateChat);
