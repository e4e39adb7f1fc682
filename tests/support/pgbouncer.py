"""Debian's PgBouncer in front of a test's PostgreSQL."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support.needs import need
from tests.support.ports import free_port
from tests.support.postgres import PASSWORD
from tests.support.waiting import PATIENCE


@contextmanager
def pgbouncer(postgres, mode, *, strict=True):
    """Gives a function that turns a database's URL into its URL at the pooler.

    `strict` shares few of the server's connections in turn, so that a client finds nothing left on them.
    """
    search_path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    program = need(shutil.which("pgbouncer", path=search_path), "PgBouncer is not installed")
    port = free_port()
    users, config = postgres.folder / f"users-{port}", postgres.folder / f"pgbouncer-{port}.ini"
    users.write_text(f'"turngate" "{PASSWORD}"\n')
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_file = {users}\npool_mode = {mode}\nserver_round_robin = {strict:d}\nserver_idle_timeout = 5\n"
        "server_login_retry = 1\n"
        f"default_pool_size = {3 if strict and mode == 'transaction' else 40}\n"
    )
    for file in (users, config):
        file.chmod(0o644)
    with subprocess.Popen([program, "--quiet", config], **postgres.account) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while not _listens(port):
                assert process.poll() is None and time.monotonic() < deadline, "PgBouncer did not start"
                time.sleep(0.02)
            yield lambda url: url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
