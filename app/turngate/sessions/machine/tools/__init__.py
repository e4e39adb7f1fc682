"""The part of the state machine that follows a tool call from its request to its result."""
