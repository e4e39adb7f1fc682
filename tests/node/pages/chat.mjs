import { setImmediate } from "node:timers/promises";
import { Page } from "./page.mjs";

/** As React's state does, it copies what it is given. */
class State {
  status = "ready";
  snapshot = (value) => structuredClone(value);
  pushMessage = (message) => (this.messages = [...this.messages, this.snapshot(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, this.snapshot(message)));

  constructor(messages = []) {
    this.messages = messages;
  }
}

export async function chatPage(packageName) {
  const ai = await import(packageName);

  return class ChatPage extends Page {
    unanswered = [];

    constructor(options) {
      super(options);
      const { fetch, headers } = this;
      this.chat = new ai.AbstractChat({
        state: new State(options.messages),
        transport: new ai.DefaultChatTransport({ api: `${options.url}/chat`, headers, fetch }),
        sendAutomaticallyWhen: (chat) =>
          ai.lastAssistantMessageIsCompleteWithToolCalls(chat) ||
          ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat),
        onToolCall: ({ toolCall }) => {
          const result = this.run(toolCall.toolName, toolCall.input);
          if (result) void this.addResult(toolCall, result);
          else this.unanswered.push(toolCall);
        },
      });
    }

    send(text, { image, filename, messageId, ...body } = {}) {
      const files = image ? [{ type: "file", mediaType: "image/png", filename, url: image }] : [];
      return this.settle(this.chat.sendMessage({ text, files, messageId }, { body }));
    }

    async decideWith({ editedArgs, ...decision }) {
      const [{ approval, toolCallId }] = this.asked();
      const edit = (part) =>
        editedArgs && part.toolCallId === toolCallId ? { ...part, input: editedArgs } : part;
      this.chat.messages = this.chat.messages.map((message) => ({
        ...message,
        parts: message.parts.map(edit),
      }));
      await this.settle(this.chat.addToolApprovalResponse({ id: approval.id, ...decision }));
    }

    async decide(...approvals) {
      for (const [i, { approval }] of this.asked().entries()) {
        await this.settle(this.chat.addToolApprovalResponse({ id: approval.id, approved: approvals[i] }));
      }
    }

    /** What a page does when it opens. */
    async load() {
      const response = await fetch(this.chat.transport.api, { headers: this.headers });
      this.chat.messages = (await response.json()).messages;
      const open = this.parts((part) => part.state === "input-available");
      this.unanswered = open.map((part) => ({ ...part, toolName: ai.getToolName(part) }));
      await this.rejoin();
    }

    keep = (count) => (this.chat.messages = this.chat.messages.slice(0, count));
    remove = (...indexes) => (this.chat.messages = this.chat.messages.filter((_, i) => !indexes.includes(i)));
    add = (text) =>
      this.chat.state.pushMessage({ id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] });
    edit = (index, text) => this.send(text, { messageId: this.chat.messages[index].id });
    answer = (result) => this.settle(this.addResult(this.unanswered.shift(), result));
    rejoin = () => this.settle(this.chat.resumeStream());
    retry = () => this.settle(this.chat.sendMessage());
    regenerate = () => this.settle(this.chat.regenerate());
    stop = () => this.chat.stop();

    addResult({ toolName: tool, toolCallId }, { output, error }) {
      const result = error ? { state: "output-error", errorText: error } : { output };
      return this.chat.addToolOutput({ tool, toolCallId, ...result });
    }

    /** The SDK does not wait for the requests that it makes by itself. */
    async settle(started) {
      await started;
      await setImmediate();
      while (["submitted", "streaming"].includes(this.chat.status))
        await new Promise((go) => setTimeout(go, 5));
    }

    parts(test) {
      return this.chat.messages.flatMap((m) => (m.role === "assistant" ? m.parts : [])).filter(test);
    }

    asked() {
      return this.chat.lastMessage?.parts.filter((part) => part.state === "approval-requested") ?? [];
    }

    async state() {
      const { messages } = this.chat;
      // The SDK's own schema has no state for an approved call that the page is running.
      const running = this.parts((part) => part.approval && part.state === "input-available").length > 0;
      if (!running && messages.length && messages.every(({ parts }) => parts.length))
        await ai.validateUIMessages({ messages });
      const said = (type) =>
        this.parts((part) => part.type === type).reduce((all, { text }) => all + text, "");
      const result = (part) =>
        part.output ?? part.errorText ?? (part.state === "output-denied" ? "denied" : null);
      return {
        ...super.state(),
        error: this.chat.error?.message ?? null,
        messages,
        text: said("text"),
        reasoning: said("reasoning"),
        calls: this.parts(ai.isToolUIPart).map((part) => [ai.getToolName(part), part.input, result(part)]),
        approvals: this.asked().map((part) => [ai.getToolName(part), part.input]),
      };
    }
  };
}
