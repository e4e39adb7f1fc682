"""A session's files: storing them, and giving them to its runtime."""
