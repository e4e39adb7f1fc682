import { useChat } from "@ai-sdk/react";
import { chatOptions } from "turngate/ai-sdk";
import { render } from "./render.js";

const tools = { confirm: {}, pay: { approval: true, run: async () => (await ran("pay"), { paid: true }) } };
const options = await chatOptions({ ...settings, tools, context: () => "on the test page" });

render(function Page() {
  const { messages, sendMessage, addToolOutput, addToolApprovalResponse } = useChat(options);
  const show = ({ type, text, state, toolCallId, approval }) => {
    if (type === "tool-confirm" && state === "input-available")
      return <button onClick={() => addToolOutput({ toolCallId, output: "yes" })}>confirm</button>;
    if (state === "approval-requested")
      return (
        <button onClick={() => addToolApprovalResponse({ id: approval.id, approved: true })}>Allow</button>
      );
    return type === "text" && text;
  };
  // A text that was cut off goes on in another part, so only a new step begins a paragraph.
  const steps = messages.flatMap(({ parts }) =>
    parts.reduce(
      (all, part) => (part.type === "step-start" ? [...all, []] : (all.at(-1).push(part), all)),
      [[]],
    ),
  );
  return (
    <>
      {steps.map((parts, index) => (
        <div key={index}>
          <p>{parts.filter(({ type }) => type === "text").map(show)}</p>
          {parts.filter(({ toolCallId }) => toolCallId).map(show)}
        </div>
      ))}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" />
      </form>
    </>
  );
});
