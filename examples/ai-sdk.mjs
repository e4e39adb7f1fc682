// One turn with a client tool, through the AI SDK. In a React page, pass `chat` to `useChat({ chat })`.
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } from "ai";

// The AI SDK sends no tool schemas, so the session declares them.
const parameters = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
const tools = [{ name: "shout", description: "Put text in capitals.", parameters }];
const functions = { shout: ({ text }) => text.toUpperCase() };

const gateway = process.env.GATEWAY_URL ?? "http://127.0.0.1:8787";
const headers = { Authorization: `Bearer ${process.env.GATEWAY_TOKEN}` };
const body = JSON.stringify({ tools });
const created = await fetch(`${gateway}/v1/sessions`, { method: "POST", headers, body });
const session = await created.json();

const chat = new Chat({
  transport: new DefaultChatTransport({ api: `${gateway}/v1/sessions/${session.id}/chat`, headers }),
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
  onToolCall({ toolCall: { toolName, toolCallId, input } }) {
    chat.addToolOutput({ tool: toolName, toolCallId, output: functions[toolName](input) });
  },
  onError: (error) => console.error(error.message),
});

await chat.sendMessage({ text: '/call shout {"text": "hello"}' });
console.log(chat.lastMessage.parts.findLast((part) => part.type === "text")?.text);
