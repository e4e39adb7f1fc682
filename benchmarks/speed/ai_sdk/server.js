// The chat route that the AI SDK's manual shows, on Node's own server: no log and no users.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, pipeUIMessageStreamToResponse, streamText, toUIMessageStream } from "ai";

const [port, baseURL] = process.argv.slice(2);
const model = createOpenAICompatible({ name: "main", baseURL })("paced");

createServer(async (request, response) => {
  const { messages } = await json(request);
  const result = streamText({ model, messages: await convertToModelMessages(messages) });
  await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream: result.stream }) });
}).listen(Number(port), "127.0.0.1");
