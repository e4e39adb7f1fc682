// The tools that a page registers with WebMCP, as this client's tools.

import { parseJson } from "../json.js";

/** @import * as T from "../client.js" */

/** Undefined in a browser that has no WebMCP. @returns {any} */
export function modelContext() {
  return /** @type {any} */ (globalThis.document)?.modelContext;
}

/** @returns {Promise<T.Tools>} */
export async function webMcpTools() {
  const context = modelContext();
  /** @type {any[]} */
  const registered = (await context?.getTools()) ?? [];
  return Object.fromEntries(
    registered.map((tool) => {
      const { readOnlyHint, consequentialHint } = tool.annotations ?? {};
      /** @type {T.Tool} */
      const offered = {
        description: tool.description ?? "",
        parameters: tool.inputSchema,
        capability: readOnlyHint && !consequentialHint ? "read" : undefined,
        approval: consequentialHint || undefined,
        async run(args, { signal }) {
          const text = await context.executeTool(tool, args, { signal });
          const value = parseJson(text ?? "");
          return typeof value === "string" ? value : text;
        },
      };
      return [tool.name, offered];
    }),
  );
}
