"""Sessions: a state machine with no I/O, the asyncio layer that drives it, and the registry of them all."""
