"""The drivers for Jan and for the built-in runtime, which speaks Jan's RPC with some extensions."""
