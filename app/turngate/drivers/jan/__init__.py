"""Drives Jan's RPC, and with it the built-in runtime, which adds extensions to it."""

from turngate.drivers.jan.driver import JanDriver

__all__ = ["JanDriver"]
