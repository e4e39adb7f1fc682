"""What WebSockets and server-sent event streams share."""
