"""Real nginx with the config that we ship, in front of gateways on loopback."""

import grp
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.needs import need
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE

CONFIG = Path(__file__).parents[2] / "docker" / "nginx.conf"


@dataclass(frozen=True)
class Nginx:
    port: int
    log: Path
    """Its access and error logs."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def nginx(upstreams, *, read_timeout=None, name_server=None):
    """`upstreams` are ports or URLs. Only addresses and paths change, and `read_timeout` if it is given.

    With the port of a `name_server`, the nodes keep their names.
    """
    search_path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if name_server:  # Debian's is too old, so .ci/run puts a newer one here.
        search_path = f"{sys.prefix}/nginx/sbin{os.pathsep}{search_path}"
    program = need(shutil.which("nginx", path=search_path), "nginx is not installed")
    if name_server:
        version = subprocess.run([program, "-v"], capture_output=True, text=True).stderr
        need([*map(int, re.findall(r"\d+", version)[:3])] >= [1, 27, 3], "nginx is older than 1.27.3")
    ports = [upstream if isinstance(upstream, int) else urlsplit(upstream).port for upstream in upstreams]
    with tempfile.TemporaryDirectory(prefix="turngate-nginx-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # Started by root, its workers run as nobody.
        proxy = Nginx(free_port(), folder / "log")
        (folder / "nginx.conf").write_text(_config(folder, proxy, ports, read_timeout, name_server))
        group = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name
        user = f"user nobody {group};" if os.geteuid() == 0 else ""
        command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", f"daemon off; {user}"]
        with proxy.log.open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                deadline = time.monotonic() + PATIENCE
                while not (folder / "nginx.pid").exists():  # It is written once the port is open.
                    assert process.poll() is None and time.monotonic() < deadline, proxy.log.read_text()
                    time.sleep(0.02)
                yield proxy
            finally:
                process.terminate()


def _config(folder, proxy, ports, read_timeout, name_server):
    def servers(match):
        if name_server:
            return match[0].replace(":8787", f":{ports[0]}")
        return "".join(f"server 127.0.0.1:{port}{match[1].replace(' resolve', '')};\n" for port in ports)

    changes = [
        (r"(?<= )/tmp/", f"{folder}/"),
        (r"/dev/stdout", str(proxy.log)),
        (r"listen 8080;", f"listen 127.0.0.1:{proxy.port};"),
        (r"resolver .*;", f"resolver 127.0.0.1:{name_server} valid=1s;" if name_server else ""),
        (r"worker_processes auto;", "worker_processes 2;"),
        (r"(?:\s*server node-\w+:8787(.*);)+", servers),
    ]
    if read_timeout:
        changes.append((r"proxy_read_timeout 60s;", f"proxy_read_timeout {read_timeout}s;"))
    text = CONFIG.read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{CONFIG.name} no longer has {pattern}"
    return text
