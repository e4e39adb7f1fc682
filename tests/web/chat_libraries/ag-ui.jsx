import { HttpAgent } from "@ag-ui/client";
import { useState } from "react";
import { render } from "./render.js";

const agent = new HttpAgent({
  url: `${settings.url}/v1/sessions/${settings.sessionId}/agui`,
  headers: { Authorization: `Bearer ${settings.token}` },
});
const tools = [{ name: "confirm", description: "Ask", parameters: {} }];
const run = (resume) => agent.runAgent({ tools, resume });
await run();

render(function Page() {
  const [messages, setMessages] = useState(agent.messages);
  const post = async (message) => {
    agent.addMessage({ id: crypto.randomUUID(), ...message });
    await run();
    setMessages([...agent.messages]);
  };
  const resolve = async (interruptId) => {
    await run([{ interruptId, status: "resolved", payload: { result: "yes" } }]);
    setMessages([...agent.messages]);
  };
  const calls = messages.flatMap(({ toolCalls = [] }) => toolCalls);
  const open = calls.filter(({ id }) => !messages.some(({ toolCallId }) => toolCallId === id));
  return (
    <>
      {messages.map(({ id, role, content }) => role !== "tool" && <p key={id}>{content}</p>)}
      {open.map((call) => (
        <button key={call.id} onClick={() => post({ role: "tool", toolCallId: call.id, content: "yes" })}>
          {call.function.name}
        </button>
      ))}
      {agent.pendingInterrupts.map(({ id, metadata }) => (
        <button key={id} onClick={() => resolve(id)}>
          {metadata.toolName}
        </button>
      ))}
      <form action={(form) => void post({ role: "user", content: form.get("text") })}>
        <input name="text" aria-label="Message" />
      </form>
    </>
  );
});
