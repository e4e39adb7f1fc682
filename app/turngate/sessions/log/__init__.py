"""A session's log: committing it, delivering it and reading it back."""
