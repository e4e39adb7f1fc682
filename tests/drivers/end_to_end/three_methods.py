"""Runs an Oda command as a runtime that has only the three methods of Oda's protocol page.

    python three_methods.py COMMAND...

A child process renames every other method on its way in. This process becomes the runtime, so the pid that
the gateway knows is the runtime's own.
"""

import json
import os
import sys

METHODS = ("initialize", "session/prompt", "shutdown")

if __name__ == "__main__":
    read_end, write_end = os.pipe()
    if os.fork():
        os.dup2(read_end, 0)
        os.execv(sys.argv[1], sys.argv[1:])
    os.close(1)
    os.close(read_end)
    with open(write_end, "w") as runtime:
        for request in map(json.loads, sys.stdin):
            if request["method"] not in METHODS:
                request["method"] = "absent"
            print(json.dumps(request), file=runtime, flush=True)
