// Telling the gateway which tools this page has. They belong to the socket, so each new socket says so again.

import { isKind, TurngateError } from "../errors.js";
import { tabId } from "./tab.js";
import { webMcpTools } from "./webmcp.js";

/** @import * as T from "../client.js" */
/** @import {SessionState} from "../session/state.js" */
/** @import {SessionSocket} from "../transport/socket.js" */
/** @import {ToolRunner} from "./runner.js" */

export class PageTools {
  #socket;
  #state;
  #runner;
  #webmcp;
  /** @type {T.Tools} As last given to `set`, without WebMCP's. */
  #own = {};
  /** @type {{own: T.Tools, all: T.Tools} | null} The tools that the gateway last accepted. */
  #accepted = null;
  /** Every call shares this object, so one that is tried again cannot undo a later one. */
  #params = { tabId: tabId(), tools: declarations({}) };
  #changes = 0;
  #latest = Promise.resolve();

  /** @param {SessionSocket} socket @param {SessionState} state @param {ToolRunner} runner @param {boolean} webmcp */
  constructor(socket, state, runner, webmcp) {
    this.#socket = socket;
    this.#state = state;
    this.#runner = runner;
    this.#webmcp = webmcp;
  }

  /** Tools that are malformed, or that the gateway refuses, change nothing. */
  async set(own = this.#own) {
    declarations(own);
    this.#own = own;
    return (this.#latest = this.#declare(own, ++this.#changes));
  }

  /** @param {T.Tools} own @param {number} change @returns {Promise<void>} */
  async #declare(own, change) {
    const all = this.#webmcp ? { ...(await webMcpTools()), ...own } : own;
    if (change !== this.#changes) return this.#latest;
    this.#use(all);
    try {
      await this.#send();
      this.#accepted = { own, all };
    } catch (error) {
      if (this.#accepted && isKind(error, "disconnected")) return;
      if (change === this.#changes) {
        this.#own = this.#accepted?.own ?? {};
        this.#use(this.#accepted?.all ?? {});
      }
      throw error;
    }
  }

  /** Declare the tools again, on a new socket. */
  async resend() {
    if (this.#accepted) await this.#send(this.#socket.closed);
  }

  /** @param {T.Tools} tools */
  #use(tools) {
    this.#params.tools = declarations(tools);
    this.#runner.use(tools);
  }

  /** @param {AbortSignal} [until] */
  async #send(until) {
    const reply = await this.#socket.call("page/tools/set", this.#params, until).catch((error) => {
      // A caller who may only read the session can still open it.
      if (this.#params.tools.length || !isKind(error, "forbidden")) throw error;
    });
    if (!reply) return;
    this.#state.info.tools = reply.tools;
    this.#state.transcript.learnNames(reply);
    this.#state.publish();
  }
}

/** Throws for a malformed tool. A bare function declares nothing but its name. @param {T.Tools} tools */
export function declarations(tools) {
  return Object.entries(tools).map(([name, tool]) => {
    const { run, description, parameters, capability, approval, timeout, ...others } =
      typeof tool === "function" ? { run: tool } : { ...tool };
    if (typeof run !== "function") {
      throw new TurngateError(
        "invalid_tools",
        `tool "${name}" must be a function, or an object with a "run" function`,
      );
    }
    // A misspelt `approval` must not let a call through unasked.
    const [unknown] = Object.keys(others);
    if (unknown) {
      const known = "description, parameters, capability, approval, timeout and run";
      throw new TurngateError("invalid_tools", `tool "${name}" has "${unknown}"; a tool takes ${known}`);
    }
    return { name, description, parameters, capability, approval, timeout };
  });
}
