"""Bounded measurements of a real gateway, on loopback."""
