"""Line framing, the JSON-RPC peer, and one supervised subprocess."""
