// Oda's JSON-RPC server, with what a gateway needs added: live deltas, host tools, steering, interrupt,
// a model and prompt per session, and close. It reaches into Oda's internals, hence the pinned version.

import { flushCompileCache } from 'node:module'
import { PiAiAdapter } from '@deepseek-ai/dsh-llm-pi-ai'
import { HarnessSdkJsonRpcServer } from '@deepseek-ai/dsh-sdk-jsonrpc-server'
import { JsonRpcLineTransport } from '@deepseek-ai/dsh-sdk-protocol'
import { Conversation } from './conversation.mjs'

export const inject = ['agents', 'attachments', 'llm', 'sessions', 'subagents', 'workingDirectory']

const DELTAS = new Set(['text-delta', 'reasoning-delta', 'tool-call-delta'])
const ANY_MODEL = '*'

export function apply(ctx) {
  const wire = new JsonRpcLineTransport(process.stdin, process.stdout)
  const stock = new HarnessSdkJsonRpcServer(ctx, wire)
  const conversations = new Map()
  serveUnlistedModels()

  ctx.on('agent/assistant-stream', ({ agent, frame }) => {
    if (DELTAS.has(frame.chunk?.type)) wire.notify('turngate.delta', { sessionId: agent.id, chunk: frame.chunk })
  })
  ctx.on('session/event', (session, event) => conversations.get(session.id)?.observe(event))
  ctx.on('agent/created', ({ agent }) => conversations.get(agent.session.header.parentSession)?.adopt(agent))
  // Node would write its cache of compiled modules only at a clean exit, too late for the next process.
  ctx.on('session/event', (_session, event) => {
    if (event.type === 'turn/end') flushCompileCache()
  })

  const find = (sessionId) => {
    if (!conversations.has(sessionId)) throw new Error(`unknown SDK session: ${sessionId}`)
    return conversations.get(sessionId)
  }
  const save = (sessionId) => ctx.sessions.flush(stock.sessions.get(sessionId).handle.agent.session)
  const methods = {
    async 'turngate/open'({ sessionId, ...options }) {
      const { handle } = await stock.getOrCreateSession(sessionId)
      const conversation = new Conversation(ctx, wire, handle.agent, options)
      conversations.set(sessionId, conversation)
      return { ownTools: conversation.ownTools }
    },
    'turngate/model': ({ sessionId, route }) => find(sessionId).setRoute(route),
    'turngate/tools': ({ sessionId, tools }) => find(sessionId).setTools(tools),
    'turngate/steer': ({ sessionId, contentBlocks }) => find(sessionId).steer(contentBlocks),
    // These two end a turn. Oda writes a moment later, so a crash could lose an answer that the user has seen.
    async 'session/wait'({ sessionId }) {
      await stock.wait({ sessionId })
      await save(sessionId)
    },
    async 'turngate/cancel'({ sessionId }) {
      await find(sessionId).cancel()
      await save(sessionId)
    },
    async 'turngate/close'({ sessionId }) {
      await conversations.get(sessionId)?.cancel()
      const record = stock.sessions.get(sessionId)
      conversations.delete(sessionId)
      stock.sessions.delete(sessionId)
      await record?.handle.dispose()
    },
  }
  wire.onRequest(async (method, params) => {
    if (Object.hasOwn(methods, method)) return (await methods[method](params)) ?? {}
    if (method === 'initialize') await ctx.get('loader').await()
    if (method === 'session/prompt') conversations.get(params.sessionId)?.expectPrompt()
    return stock.handleRequest(method, params)
  })
  ctx.effect(() => {
    wire.start()
    return async () => {
      await stock.shutdown()
      wire.close()
    }
  })
}

// Oda serves only listed models, but an operator may name any. Those take the settings of the entry `*`.
function serveUnlistedModels() {
  const listed = PiAiAdapter.prototype.modelOf
  PiAiAdapter.prototype.modelOf = function (snapshot, provider, id) {
    return snapshot.models.getModel(provider, id) ?? { ...listed.call(this, snapshot, provider, ANY_MODEL), id, name: id }
  }
}
