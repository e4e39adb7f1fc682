"""Where settings are read from: flags, variables, `.env` and `turngate.toml`."""
