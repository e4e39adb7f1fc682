"""Tools inside the gateway: checking a call's arguments, and running `server` tools or passing them on."""
