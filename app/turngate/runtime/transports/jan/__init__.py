"""Jan's two protocols: JSON-RPC for a long-lived process, and stream-json for a single run."""
