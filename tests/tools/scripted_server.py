"""A stdio MCP server that misbehaves on request. It uses only the standard library, so it starts quickly.

`python scripted_server.py SCRIPT` reads the JSON file SCRIPT for each request: `tools` is its list, and
`on_list` is Python code that runs before it lists them. A call runs the code in its `do` argument, and then
answers with its `result` argument.
"""

import json
import os
import sys
import time
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, params):
    script = json.loads(Path(sys.argv[1]).read_text())
    names = {"os": os, "sys": sys, "time": time, "json": json, "send": send}
    if method == "initialize":
        about = {"name": "scripted", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        names["result"] = {"tools": script["tools"]}
        exec(script.get("on_list", ""), names)
    elif method == "tools/call":
        names["result"] = params["arguments"].get("result", {"content": [{"type": "text", "text": "ok"}]})
        exec(params["arguments"].get("do", ""), names)
    return names.get("result")


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request and "method" in request:
            if (result := answer(request["method"], request.get("params"))) is None:
                send(id=request["id"], error={"code": -32602, "message": "no such thing"})
            else:
                send(id=request["id"], result=result)
