"""Model APIs. Each takes a conversation in OpenAI chat form and streams its answer into a `Reply`."""
