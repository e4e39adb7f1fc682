"""The local HTTP server through which a sandboxed process, or an ACP agent, reaches its model."""
