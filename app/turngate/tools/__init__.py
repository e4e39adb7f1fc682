"""Tools inside the gateway: checking a call's arguments, and the sources that run `server` tools."""
