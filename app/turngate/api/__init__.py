"""REST, the WebSocket, SSE and the front-end adapters. They parse, authorize, call and encode."""
