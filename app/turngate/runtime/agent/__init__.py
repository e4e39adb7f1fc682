"""The agent loop, and the sessions and turns that it runs in."""
