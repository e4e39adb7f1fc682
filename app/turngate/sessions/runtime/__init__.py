"""A session's side of its runtime: getting a process, and keeping the session loaded there."""
