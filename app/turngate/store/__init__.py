"""Where sessions, their logs and their usage are kept."""
