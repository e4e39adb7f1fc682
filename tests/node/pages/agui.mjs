import { HttpAgent } from "@ag-ui/client";
import { Page } from "./page.mjs";

export class AguiPage extends Page {
  unanswered = [];

  constructor(options) {
    super(options);
    const { fetch, headers } = this;
    this.agent = new HttpAgent({
      url: `${options.url}/agui`,
      headers,
      fetch,
      initialMessages: options.messages,
    });
  }

  async send(text, { image, filename, ...parameters } = {}) {
    const [, mimeType, value] = image?.match(/^data:(.*);base64,(.*)/) ?? [];
    const source = { type: "data", mimeType, value };
    const content = image
      ? [
          { type: "image", source, ...(filename && { metadata: { filename } }) },
          { type: "text", text },
        ]
      : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    await this.post({ resume, ...parameters });
  }

  async decide(...approvals) {
    const entry = ({ id }, i) => ({
      interruptId: id,
      status: "resolved",
      payload: { approved: approvals[i] },
    });
    await this.post({ resume: this.agent.pendingInterrupts.map(entry) });
  }

  async decideWith(payload) {
    const [{ id }] = this.agent.pendingInterrupts;
    await this.post({ resume: [{ interruptId: id, status: "resolved", payload }] });
  }

  async answer(result) {
    if (this.agent.pendingInterrupts.length) return this.decideWith({ result: result.output });
    this.addResult(this.unanswered.shift(), result);
    await this.post();
  }

  /** What a page does when it opens. */
  async load() {
    await this.post();
    // Frameworks run each call that has no result, whatever `pendingToolCallIds` says.
    const answered = [...this.unanswered, ...this.agent.messages.map((message) => message.toolCallId)];
    for (const { function: call } of this.calls().filter(({ id }) => !answered.includes(id)))
      this.run(call.name, JSON.parse(call.arguments));
  }

  async cancel() {
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    await this.post({ resume });
  }

  async edit(index, content) {
    this.agent.setMessages([
      ...this.agent.messages.slice(0, index),
      { ...this.agent.messages[index], content },
    ]);
    await this.post();
  }

  async regenerate(parameters) {
    this.keep(this.agent.messages.findLastIndex(({ role }) => role === "user") + 1);
    await this.post(parameters);
  }

  keep = (count) => this.agent.setMessages(this.agent.messages.slice(0, count));
  remove = (...indexes) => this.agent.setMessages(this.agent.messages.filter((_, i) => !indexes.includes(i)));
  add = (content) => this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  rejoin = () => this.post();
  retry = () => this.post();
  stop = () => this.agent.abortRun();

  async post(parameters) {
    let pending = [];
    this.error = null;
    await this.agent
      .runAgent(parameters, {
        onRunFinishedEvent: (finished) => void (pending = finished.pendingToolCallIds ?? []),
        onRunErrorEvent: ({ event }) => void (this.error = event.message),
      })
      .catch((error) => (this.error = error.message));
    let answered = false;
    for (const { id, function: call } of this.calls().filter(({ id }) => pending.includes(id))) {
      const result = this.run(call.name, JSON.parse(call.arguments));
      if (result) answered = this.addResult(id, result);
      else this.unanswered.push(id);
    }
    if (answered) await this.post({ tools: parameters?.tools });
  }

  addResult(toolCallId, { output = "", error }) {
    this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: output, error });
    return true;
  }

  calls() {
    return this.agent.messages.flatMap((message) => message.toolCalls ?? []);
  }

  state() {
    const { messages, pendingInterrupts } = this.agent;
    const said = (role) => messages.filter((m) => m.role === role && m.content).map((m) => m.content);
    const result = (id) => {
      const found = messages.filter((m) => m.toolCallId === id).map((m) => m.error ?? m.content);
      return found.length > 1 ? found : (found[0] ?? null);
    };
    return {
      ...super.state(),
      messages,
      text: said("assistant").join(""),
      reasoning: said("reasoning").join(""),
      calls: this.calls().map(({ id, function: call }) => [
        call.name,
        JSON.parse(call.arguments),
        result(id),
      ]),
      approvals: pendingInterrupts.map(({ metadata }) => [metadata.toolName, metadata.args]),
    };
  }
}
