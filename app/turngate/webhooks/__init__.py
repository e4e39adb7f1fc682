"""Sends the webhooks that sessions have queued in the store."""
