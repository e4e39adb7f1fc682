# Puts Turngate's plugin in the place of Oda's own JSON-RPC server.
- {id: sdk-jsonrpc-server, disabled: true}
- insert:
    - {id: turngate-subagents, name: '@deepseek-ai/dsh-subagent'}
    - {id: turngate-spawn, name: '@deepseek-ai/dsh-subagent-spawn-in-process', config: {providerName: spawn}}
    - {id: turngate, name: ./plugin.mjs, inject: [sdkAppStartup, loader]}
