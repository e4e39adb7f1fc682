"""The protocols that the runtime serves on standard input and output. Each has a folder."""
