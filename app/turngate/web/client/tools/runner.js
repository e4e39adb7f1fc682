// Claiming, running and answering the calls of a page's tools.

import { resultContent } from "../content.js";
import { isKind } from "../errors.js";
import { withExactIntegers } from "../json.js";
import { randomKey } from "../transport/http.js";
import { errorText, toData } from "./results.js";
import { watchNavigation } from "./tab.js";

/** @import * as T from "../client.js" */
/** @import {Json} from "../json.js" */
/** @import {SessionSocket} from "../transport/socket.js" */

/** After a tool has changed the route of a single-page app, the new view gets this long to set its tools. */
const ROUTE_CHANGE_MS = 250;

/** A tool runs only after the gateway has granted its claim, so no call runs in two pages or twice in one. */
export class ToolRunner {
  /** @type {T.Tools} */
  #tools = {};
  #socket;
  /** @type {Map<string, {claimKey: string, stop: AbortController, started?: boolean}>} */
  #running = new Map();
  /** @type {WeakSet<T.PendingRequest>} A request that changes is a new object, and so is tried again. */
  #tried = new WeakSet();

  /** @param {SessionSocket} socket */
  constructor(socket) {
    this.#socket = socket;
  }

  /** @param {T.Tools} tools */
  use(tools) {
    this.#tools = tools;
    this.#tried = new WeakSet();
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
      const tool = Object.hasOwn(this.#tools, request.toolName) && this.#tools[request.toolName];
      const free = request.kind === "tool" && !request.claimed && !this.#running.has(request.requestId);
      const onServer = declared.some(
        ({ name, executor }) => name === request.toolName && executor === "server",
      );
      if (tool && free && !onServer && !this.#tried.has(request))
        this.#execute(request, typeof tool === "function" ? { run: tool } : tool);
    }
  }

  /** A claim is held by a socket, so a new socket has to show each key again. */
  reclaim() {
    for (const [requestId, { claimKey, stop }] of this.#running) {
      this.#socket
        .call("tool/claim", { requestId, claimKey }, stop.signal)
        .catch(() => this.#drop(requestId, stop));
    }
  }

  /** The page is going. A call that it has claimed but not begun is left for another page. */
  releaseUnstarted() {
    for (const [requestId, { claimKey, stop, started }] of this.#running) {
      if (started) continue;
      this.#drop(requestId, stop);
      this.#socket.callOnce("tool/release", { requestId, claimKey }).catch(() => {});
    }
  }

  /** @param {T.PendingRequest} request @param {T.Tool} tool */
  async #execute(request, tool) {
    const { requestId, args } = request;
    const claimKey = randomKey();
    const stop = new AbortController();
    const call = (/** @type {string} */ method, params = {}) =>
      this.#socket.call(method, { requestId, claimKey, ...params }, stop.signal);
    const run = { claimKey, stop, started: false };
    this.#running.set(requestId, run);
    this.#tried.add(request);
    try {
      // Another page may have declared this tool without approval. If so, this makes the gateway ask.
      await call("tool/claim", { approval: tool.approval });
      stop.signal.throwIfAborted();
      run.started = true;
      let routed = false;
      watchNavigation((leaves) => {
        if (leaves) this.#socket.callOnce("page/leave", {}).catch(() => {});
        else routed = true;
      }, stop.signal);
      const answer = await runTool(tool.run.bind(tool), args, requestId, stop.signal);
      if (routed) await new Promise((resolve) => setTimeout(resolve, ROUTE_CHANGE_MS));
      await call("tool/respond", answer).catch((error) => {
        if (!isKind(error, "invalid_request", "too_large", "unsupported")) throw error;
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

/** The `tool/respond` params for one run, whatever the tool returns or throws.
 * @param {T.ToolFunction} run @param {unknown} args @param {string} requestId @param {AbortSignal} cancelled */
async function runTool(run, args, requestId, cancelled) {
  const stop = new AbortController();
  const abort = () => stop.abort();
  /** @type {{details?: Json, context?: string}} */
  const extra = {};
  const setDetails = (/** @type {Json} */ details) => void (extra.details = toData(details));
  const setContext = (/** @type {string} */ context) => void (extra.context = context);
  cancelled.addEventListener("abort", abort);
  try {
    const result = await run(withExactIntegers(args), {
      signal: stop.signal,
      requestId,
      setDetails,
      setContext,
    });
    const content = await resultContent(result).catch((error) => {
      throw new Error(`the tool ran, but its result could not be sent: ${error.message}`);
    });
    return { content, ...extra };
  } catch (error) {
    return { content: errorText(error), isError: true, ...extra };
  } finally {
    cancelled.removeEventListener("abort", abort);
  }
}
