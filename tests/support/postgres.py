"""A real, throwaway PostgreSQL server on loopback."""

import glob
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import need
from tests.support.ports import free_port

PASSWORD = "pw-7f3a9c"


def find_programs():
    """The folder that holds the server's programs, or None."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    return next((Path(program).resolve().parent for program in found if program), None)


class Postgres:
    """Use as a context manager. `new_database()` gives the URL of an empty database."""

    def __init__(self, *, fsync=False):
        self.programs = need(find_programs(), "PostgreSQL is not installed")
        self._fsync = "on" if fsync else "off"
        self.account = {}
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="turngate-pg-"))
        (self.folder / "password").write_text(PASSWORD)
        if self.account:
            os.chown(self.folder, self.account["user"], self.account["group"])
            os.chown(self.folder / "password", self.account["user"], self.account["group"])
        self.run(
            "initdb", "-D", "data", "-U", "turngate", "--pwfile=password", "-A", "md5", "-E", "UTF8", "-N"
        )
        self.port = free_port()
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        """Run one of PostgreSQL's programs in the server's folder, and return what it printed."""
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.folder,
            env={"LC_ALL": "C", "PATH": os.defpath},
            capture_output=True,
            text=True,
            timeout=120,
            **self.account,
        )
        assert done.returncode == 0, f"{program}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync} -c max_connections=200"
        self.run("pg_ctl", "-D", "data", "-l", "server.log", "-o", options, "-w", "start")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self.run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def url(self, database):
        return f"postgresql://turngate:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, url, statement):
        return self.run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement, url)

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)
