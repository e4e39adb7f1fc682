"""The first program inside a sandbox. It is run as text, and may import only the standard library.

The sandbox has a network of its own, with nothing in it. This opens one port there and hands the listening
socket to the gateway, together with the sandbox's `/proc`. Then it sets hard limits and becomes the runtime.
"""

import os
import resource
import signal
import socket
import sys


def main() -> None:
    channel, port, tasks, file_bytes = map(int, sys.argv[1:5])
    command = sys.argv[5:]
    with socket.socket(fileno=channel) as gateway, socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(gateway, [b"."], [listener.fileno(), os.open("/proc", os.O_RDONLY)])
    limits = {resource.RLIMIT_NPROC: tasks, resource.RLIMIT_FSIZE: file_bytes, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        hard = resource.getrlimit(kind)[1]
        lowest = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (lowest, lowest))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the runtime would inherit.
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]} in the sandbox: {error.strerror}")


if __name__ == "__main__":
    main()
