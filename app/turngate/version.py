"""The version, in a module that any layer may import: the package's own names lead to the server."""

__version__ = "0.1.0"
