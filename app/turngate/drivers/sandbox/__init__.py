"""The bubblewrap sandbox, in which a runtime with its own shell runs."""
