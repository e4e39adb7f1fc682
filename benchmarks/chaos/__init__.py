"""Plays turns while it kills sockets and processes, and checks the guarantees from the clients' side."""
