// Pages built on the unchanged libraries, driven by tests/api/adapters/pages.py: one JSON call a line.
import { createInterface } from "node:readline";
import { AguiPage } from "./agui.mjs";
import { chatPage } from "./chat.mjs";

const kinds = { "ag-ui": async () => AguiPage, "ai-7": () => chatPage("ai"), "ai-6": () => chatPage("ai-6") };
const pages = new Map();
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

async function call({ page, method, args }) {
  if (method === "open") pages.set(page, new (await kinds[args[0].kind]())(args[0]));
  else await pages.get(page)[method]?.(...args);
  const state = { ...(await pages.get(page).state()), warnings };
  warnings = [];
  return state;
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  call(request)
    .catch((error) => ({ thrown: error.stack }))
    .then((state) => process.stdout.write(JSON.stringify({ id: request.id, state }) + "\n"));
}
process.exit();
