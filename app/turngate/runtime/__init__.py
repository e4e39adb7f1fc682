"""The built-in agent runtime: an agent loop behind Jan's RPC and stream-json. `commands` is the way in."""
