"""AG-UI and the AI SDK's UI message stream, as views of a session's log. See `docs/reference/adapters.md`."""
