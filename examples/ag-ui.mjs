// One turn with a client tool, through AG-UI's own client.
import { HttpAgent, randomUUID } from "@ag-ui/client";

const gateway = process.env.GATEWAY_URL ?? "http://127.0.0.1:8787";
const headers = { Authorization: `Bearer ${process.env.GATEWAY_TOKEN}` };
const created = await fetch(`${gateway}/v1/sessions`, { method: "POST", headers });
const session = await created.json();
const agent = new HttpAgent({ url: `${gateway}/v1/sessions/${session.id}/agui`, headers });

const parameters = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
const tools = [{ name: "shout", description: "Put text in capitals.", parameters }];
const functions = { shout: ({ text }) => text.toUpperCase() };

agent.addMessage({ id: randomUUID(), role: "user", content: '/call shout {"text": "hello"}' });

// A run ends when the model needs a tool. The next run brings the result, and the turn goes on.
let pending;
do {
  pending = [];
  await agent.runAgent(
    { tools },
    {
      onRunFinishedEvent: ({ pendingToolCallIds = [] }) => void pending.push(...pendingToolCallIds),
      onRunErrorEvent: ({ event }) => console.error(event.message),
    },
  );
  const calls = agent.messages.flatMap((message) => message.toolCalls ?? []);
  for (const { id, function: call } of calls.filter(({ id }) => pending.includes(id))) {
    const content = functions[call.name](JSON.parse(call.arguments));
    agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: id, content });
  }
} while (pending.length > 0);

console.log(agent.messages.at(-1).content);
