"""The protocols in which a client speaks to the agent loop."""
