"""Small helpers that the gateway and the runtimes share."""
