"""A session's WebSocket."""
