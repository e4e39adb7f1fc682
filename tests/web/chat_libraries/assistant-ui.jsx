import {
  ActionBarPrimitive as Actions,
  AssistantRuntimeProvider,
  ComposerPrimitive as Composer,
  MessagePrimitive as Message,
  ThreadPrimitive as Thread,
  useAssistantInstructions,
  useAssistantTool,
  useAuiState,
} from "@assistant-ui/react";
import { AssistantChatTransport, useChatRuntime } from "@assistant-ui/react-ai-sdk";
import { lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { render } from "./render.js";

const api = `${settings.url}/v1/sessions/${settings.sessionId}/chat`;
const headers = { Authorization: `Bearer ${settings.token}` };
const { messages } = await (await fetch(api, { headers })).json();

const paint = {
  toolName: "paint",
  type: "frontend",
  description: "Paint the page.",
  parameters: { type: "object", properties: { color: { type: "string" } } },
  execute: async ({ color }) => (await ran(color), "painted"),
};
const withAction = (action) => () => (
  <Message.Root>
    <Message.Parts />
    {action}
  </Message.Root>
);
const box = (label) => (
  <Composer.Root>
    <Composer.Input aria-label={label} />
  </Composer.Root>
);
const components = {
  UserMessage: withAction(<Actions.Edit>Edit</Actions.Edit>),
  AssistantMessage: withAction(<Actions.Reload>Reload</Actions.Reload>),
  EditComposer: () => box("Change"),
};

function Conversation() {
  useAssistantTool(paint);
  useAssistantInstructions("Be brief.");
  const running = useAuiState(({ thread }) => thread.isRunning);
  return (
    <Thread.Root>
      <Thread.Messages components={components} />
      {running && <div role="status">Answering</div>}
      {box("Message")}
    </Thread.Root>
  );
}

render(function Page() {
  const runtime = useChatRuntime({
    messages,
    transport: new AssistantChatTransport({ api, headers }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
  });
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Conversation />
    </AssistantRuntimeProvider>
  );
});
