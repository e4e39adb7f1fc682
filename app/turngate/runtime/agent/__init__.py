"""The agent loop and all that a turn needs. It knows no protocol: a transport hands it a `TurnListener`."""
