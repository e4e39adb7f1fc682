// Telling the gateway which tools this page has.

import { isKind, TurngateError } from "./errors.js";
import { canonical } from "./json.js";

/** @import * as T from "./client.js" */
/** @import {SessionState} from "./session-state.js" */
/** @import {SessionSocket} from "./socket.js" */

/** Keeps a session's declarations in step with the page's tools. Tools that others declared stay. */
export class DeclarationSync {
  #socket;
  #state;
  /** @type {T.Tools} */
  #tools = {};
  /** @type {{removed: string[]} | null} The change that the gateway has not taken yet. */
  #change = null;

  /** @param {SessionSocket} socket @param {SessionState} state */
  constructor(socket, state) {
    this.#socket = socket;
    this.#state = state;
  }

  /** Throws for a malformed tool, and then changes nothing. @param {T.Tools} tools */
  set(tools) {
    declarations(tools, []);
    const earlier = [...(this.#change?.removed ?? []), ...Object.keys(this.#tools)];
    this.#change = { removed: earlier.filter((name) => !Object.hasOwn(tools, name)) };
    this.#tools = tools;
  }

  /** Send the change. During a turn or an outage it is kept, for a later call to send. */
  async flush() {
    const change = this.#change;
    if (!change) return;
    const declared = this.#state.info.tools;
    const kept = declared.filter(({ name }) => !change.removed.includes(name));
    const tools = declarations(this.#tools, kept);
    let retryLater = false;
    try {
      if (canonical(tools) === canonical(declared)) return;
      // Only the change is sent, because a preset's or an MCP server's tools may be newer than `declared`.
      const changed = tools.filter((tool) => !kept.includes(tool));
      const replacing = declared.filter((tool) => !kept.includes(tool)).map(({ name }) => name);
      const reply = await this.#socket.call("session/tools/set", { tools: changed, replacing });
      this.#state.info.tools = reply.tools;
      this.#state.transcript.learnNames(reply);
      this.#state.publish();
    } catch (error) {
      retryLater = isKind(error, "turn_active", "disconnected");
      if (!retryLater) throw error;
    } finally {
      if (!retryLater && this.#change === change) this.#change = null;
    }
  }
}

/** `declared` with `tools` added or changed. A tool that is only a function leaves its declaration alone.
 * @param {T.Tools} tools @param {readonly T.ToolDeclaration[]} declared @returns {T.ToolDeclaration[]} */
export function declarations(tools, declared) {
  const byName = new Map(declared.map((declaration) => [declaration.name, declaration]));
  for (const [name, tool] of Object.entries(tools)) {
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
    if (byName.has(name) && (description ?? parameters ?? capability ?? approval ?? timeout) === undefined)
      continue;
    // The gateway's defaults are spelt out so that an unchanged tool compares equal to the stored one.
    byName.set(name, {
      name,
      description: description?.trim() ?? "",
      parameters: parameters ?? { type: "object", properties: {} },
      executor: "client",
      capability,
      approval,
      timeout,
    });
  }
  return [...byName.values()];
}
