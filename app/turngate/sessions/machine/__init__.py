"""A session's state machine. It does no I/O."""
