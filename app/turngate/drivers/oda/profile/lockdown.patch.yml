# Applied to Oda's `sdk-minimal` profile at every launch. Oda ignores a row whose id it does not know,
# so the driver also checks which tools a model is really offered.

# No shell, file or directory tools.
- {id: persistent-bash, disabled: true}
- {id: persistent-pwsh, disabled: true}
- {id: tool-fs, disabled: true}
- {id: tool-working-directory, disabled: true}
- {id: mcp-resources, disabled: true}

# No route to the vendor, and nothing extra sent to it.
- {id: llm-deepseek, disabled: true}
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}

# Save the session before each model request and tool call, so that a killed process can be resumed.
- insert:
    - {id: turngate-checkpoints, name: '@deepseek-ai/dsh-session-checkpoint-policy'}

# Keep the server's paths from the model.
- insert:
    - {id: turngate-hide-paths, name: ./hide-paths.mjs}

# Start faster.
- insert:
    - {id: turngate-unpack-lock, name: ./unpack-lock.mjs}
