// One session of the gateway inside Oda: its prompt, model, host tools and subagents.

import { randomUUID } from 'node:crypto'
import { setImmediate as nextTick } from 'node:timers/promises'
import { installModelSelection } from '@deepseek-ai/dsh-agent'
import { createUserMessage } from '@deepseek-ai/dsh-llm'
import { createMcpToolDefinition } from '@deepseek-ai/dsh-mcp-client'

// The name and arguments are Jan's, so that prompts written for one runtime work on the other.
const DISPATCH = {
  name: 'dispatch_subagent',
  description:
    'Start subagents in the background. Each has your tools but sees only its task, so make the task ' +
    'complete. This returns at once; each answer reaches you as a message when it is ready.',
  parameters: {
    type: 'object',
    required: ['subagents'],
    properties: {
      subagents: {
        type: 'array',
        minItems: 1,
        items: {
          type: 'object',
          required: ['agent', 'task'],
          properties: {
            agent: { type: 'string', description: 'A short name for the subagent, such as research.' },
            task: { type: 'string', description: 'What it should do and report.' },
          },
        },
      },
    },
  },
}
const MAX_NAME_LENGTH = 64

export class Conversation {
  #ctx
  #wire
  #agent
  #selection = {}
  #tools = []
  #unregister = []
  #children = new Set()
  /** Messages from the user that have not entered the history yet, by id. */
  #unread = new Map()
  /** Calls that the host has answered and whose results are not in the history yet, by call id. */
  #answered = new Map()
  /** From a failure or a cancel until the next prompt. */
  #stopped = false

  constructor(ctx, wire, agent, { system, route, tools, subagents }) {
    this.#ctx = ctx
    this.#wire = wire
    this.#agent = agent
    // A killed process leaves its queue on disk, and Oda would run it ahead of the next prompt.
    agent.inbox.clear()
    agent.ctx.systemPrompt.section({ name: 'turngate', order: 0, complete: true, interpolate: false, text: system })
    installModelSelection(agent.ctx, this.#selection)
    // Oda's own selection leaves the previous model's cap on output in place.
    agent.ctx.on('agent/request', async (_request, next) => ({ ...(await next()), maxTokens: this.#selection.current.maxTokens }))
    this.setRoute(route)
    this.setTools(tools)
    this.ownTools = subagents ? [DISPATCH] : []
    if (subagents) this.#register(agent, DISPATCH, (args, run) => this.#dispatch(args, run.signal))
  }

  setRoute(route) {
    this.#selection.current = route
  }

  setTools(tools) {
    this.#unregister.forEach((undo) => undo())
    this.#tools = tools
    this.#unregister = this.#offerHostTools(this.#agent)
  }

  expectPrompt() {
    this.#stopped = false
  }

  /** One that crosses a stop waits for the next prompt. Otherwise it would start a turn that nobody asked for. */
  steer(content) {
    const message = createUserMessage({ content, source: { kind: 'user' } })
    if (this.#stopped) this.#agent.inject(message)
    else this.#agent.steer(message)
  }

  /** Stop the turn and its subagents. What the user said and the tools answered is kept for the next turn. */
  async cancel() {
    this.#stopped = true
    await nextTick()
    await Promise.all([...this.#answered.values()].map(({ promise }) => promise))
    const agent = this.#agent
    const children = [...this.#children]
    this.#children.clear()
    const stop = () => agent.cancel({ kind: 'user' })
    stop()
    // Each child's ending wakes the parent with a notice, which must not reach the model.
    const awake = agent.ctx.on('agent/pre-step', async () => ({ kind: 'reject' }), { prepend: true })
    try {
      await agent.whenIdle()
      await this.#ctx.subagents.drainChildren(agent, children)
    } finally {
      stop()
      await agent.whenIdle()
      awake()
    }
    agent.inbox.clear()
    for (const message of [...this.#unread.values()]) agent.inject(message)
  }

  observe({ type, data }) {
    if (type === 'agent/inbox/spliced') {
      for (const message of data.inserted) if (message.source.kind === 'user') this.#unread.set(message.id, message)
    } else if (type === 'user/message') {
      this.#unread.delete(data.id)
    } else if (type === 'turn/end' && data.reason.kind === 'error') {
      this.#stopped = true
    } else if (type === 'tool/result') {
      this.#answered.get(data.message.toolCallId)?.resolve()
      this.#answered.delete(data.message.toolCallId)
    }
  }

  /** Give a new subagent the host's tools. */
  adopt(child) {
    this.#offerHostTools(child)
  }

  #offerHostTools(agent) {
    return this.#tools.map((tool) =>
      this.#register(agent, tool, async (args, { callId, signal }) => {
        const call = { sessionId: agent.id, callId, name: tool.name, args }
        const result = await this.#wire.request('turngate/tool', call, signal)
        // Results enter the history in call order, so one of a concurrent group may wait on an open call.
        if (agent === this.#agent && !tool.concurrent) this.#answered.set(callId, Promise.withResolvers())
        return result
      }),
    )
  }

  #register(agent, { name, description, parameters, concurrent }, call) {
    const definition = createMcpToolDefinition(this.#ctx, { name, rawName: name, description, inputSchema: parameters, call })
    return agent.ctx.tools.register({ ...definition, isConcurrencySafe: () => concurrent === true })
  }

  async #dispatch({ subagents }, signal) {
    const isText = (value) => typeof value === 'string' && value.trim() !== ''
    if (!Array.isArray(subagents) || !subagents.length || !subagents.every((s) => isText(s?.agent) && isText(s.task))) {
      throw new Error('subagents must be a list of objects, each with the strings agent and task')
    }
    const lines = []
    for (const { agent, task } of subagents) {
      signal.throwIfAborted()
      lines.push(await this.#start(agent.slice(0, MAX_NAME_LENGTH), task, signal))
    }
    return { content: [{ type: 'text', text: lines.join('\n') }] }
  }

  async #start(name, task, signal) {
    const parent = this.#agent
    // The driver finds a conversation's files, and routes its events, by this prefix.
    const childId = `${parent.id}.${randomUUID().slice(0, 8)}`
    this.#children.add(childId)
    this.#wire.notify('turngate.dispatched', { sessionId: childId, name, task })
    try {
      const { maxTokens } = this.#selection.current
      const request = { parent, prompt: [{ type: 'text', text: task }], agentOptions: { maxTokens } }
      await this.#ctx.subagents.startActivation({ provider: 'spawn', childId, label: name, request, signal, delivery: 'parent' })
      return `started ${name} as ${childId}`
    } catch (error) {
      const stopReason = error.message ?? 'aborted' // an interrupt throws its reason, which is no Error
      this.#wire.notify('subagent.finished', { childSessionId: childId, status: 'error', stopReason })
      return `could not start ${name}: ${stopReason}`
    }
  }
}
