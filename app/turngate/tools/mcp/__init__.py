"""MCP servers as toolsets. Only `factory.py` can be imported without the extra `mcp`."""
