// A page's tools: declaring them, and claiming, running and answering their calls.

import { resultContent } from "./content.js";
import { isKind, TurngateError } from "./errors.js";
import { randomKey } from "./http.js";

/** @import * as T from "./client.js" */
/** @import {Json} from "./json.js" */
/** @import {Link} from "./link.js" */

/** A tool runs only after the gateway has granted its claim, so no call runs in two pages or twice in one. */
export class ToolRunner {
  /** @type {T.Tools} */
  tools = {};
  #link;
  /** @type {Map<string, {claimKey: string, stop: AbortController}>} */
  #running = new Map();

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
  }

  /** Abort the calls that are no longer open, and start those that are free.
   * @param {Map<string, T.PendingRequest>} pending @param {readonly T.ToolDeclaration[]} declared */
  reconcile(pending, declared) {
    for (const [requestId, { stop }] of this.#running) {
      if (pending.has(requestId)) continue;
      this.#running.delete(requestId);
      stop.abort();
    }
    for (const request of pending.values()) {
      const tool = Object.hasOwn(this.tools, request.toolName) && this.tools[request.toolName];
      const free = request.kind === "tool" && !request.claimed && !this.#running.has(request.requestId);
      const onServer = declared.some(
        ({ name, executor }) => name === request.toolName && executor === "server",
      );
      if (tool && free && !onServer)
        this.#execute(request, typeof tool === "function" ? tool : tool.run.bind(tool));
    }
  }

  /** A claim is held by a socket, so a new socket has to show each key again. */
  reclaim() {
    for (const [requestId, { claimKey, stop }] of this.#running) {
      this.#link
        .call("tool/claim", { requestId, claimKey }, stop.signal)
        .catch(() => this.#drop(requestId, stop));
    }
  }

  /** @param {T.PendingRequest} request @param {T.ToolFunction} run */
  async #execute({ requestId, args }, run) {
    const claimKey = randomKey();
    const stop = new AbortController();
    const call = (/** @type {string} */ method, params = {}) =>
      this.#link.call(method, { requestId, claimKey, ...params }, stop.signal);
    this.#running.set(requestId, { claimKey, stop });
    try {
      await call("tool/claim");
      stop.signal.throwIfAborted();
      const answer = await runTool(run, args, requestId, stop.signal);
      await call("tool/respond", answer).catch((error) => {
        if (!isKind(error, "invalid_request", "too_large")) throw error;
        return call("tool/respond", {
          content: `the tool ran, but its result was refused: ${error.message}`,
          isError: true,
        });
      });
    } catch {
      // Another page has the call, or it has ended. The log tells every page how.
      this.#drop(requestId, stop);
    }
  }

  /** @param {string} requestId @param {AbortController} stop */
  #drop(requestId, stop) {
    if (this.#running.get(requestId)?.stop === stop) this.#running.delete(requestId);
    stop.abort();
  }
}

/** `declared` with `tools` added or changed. A tool that is only a function leaves its declaration alone.
 * @param {T.Tools} tools @param {readonly T.ToolDeclaration[]} declared @returns {T.ToolDeclaration[]} */
export function declarations(tools, declared) {
  const byName = new Map(declared.map((declaration) => [declaration.name, declaration]));
  for (const [name, tool] of Object.entries(tools)) {
    const { run, description, parameters, capability, approval, ...others } =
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
      const known = "description, parameters, capability, approval and run";
      throw new TurngateError("invalid_tools", `tool "${name}" has "${unknown}"; a tool takes ${known}`);
    }
    if (byName.has(name) && (description ?? parameters ?? capability ?? approval) === undefined) continue;
    // The gateway's defaults are spelt out so that an unchanged tool compares equal to the stored one.
    byName.set(name, {
      name,
      description: description?.trim() ?? "",
      parameters: parameters ?? { type: "object", properties: {} },
      executor: "client",
      capability,
      approval,
    });
  }
  return [...byName.values()];
}

/** The `tool/respond` params for one run, whatever the tool returns or throws.
 * @param {T.ToolFunction} run @param {unknown} args @param {string} requestId @param {AbortSignal} unwanted */
async function runTool(run, args, requestId, unwanted) {
  const stop = new AbortController();
  const abort = () => stop.abort();
  /** @type {{details?: Json}} */
  const extra = {};
  const setDetails = (/** @type {Json} */ details) =>
    void (extra.details = JSON.parse(JSON.stringify(details)));
  unwanted.addEventListener("abort", abort);
  try {
    return {
      content: await resultContent(await run(args, { signal: stop.signal, requestId, setDetails })),
      ...extra,
    };
  } catch (error) {
    return { content: error instanceof Error ? error.message : String(error), isError: true, ...extra };
  } finally {
    unwanted.removeEventListener("abort", abort);
  }
}
