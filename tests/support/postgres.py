"""A real, throwaway PostgreSQL server on loopback."""

import functools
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


@functools.cache
def _initialized():
    """A temporary folder with what `initdb` makes. Each server starts from a copy, which is far cheaper."""
    kept, server = tempfile.TemporaryDirectory(prefix="turngate-initdb-"), Postgres()
    server.folder = Path(kept.name)
    (server.folder / "password").write_text(PASSWORD)
    server.own(server.folder)
    server.own(server.folder / "password")
    server.run("initdb", "-D", "data", "-U", "turngate", "--pwfile=password", "-A", "md5", "-E", "UTF8", "-N")
    return kept


class Postgres:
    """Use as a context manager. `new_database()` gives the URL of an empty database."""

    def __init__(self, *, fsync=False, autovacuum=False):
        """Autovacuum would keep visiting the database of every test that has ended."""
        self.programs = need(find_programs(), "PostgreSQL is not installed")
        self._settings = f"-c fsync={fsync:d} -c autovacuum={autovacuum:d} -c max_connections=200"
        self._reused = None
        self.account = {}
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="turngate-pg-"))
        self.own(self.folder)
        subprocess.run(["cp", "-Rp", f"{_initialized().name}/data", self.folder], check=True)
        self.port = free_port()
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def own(self, path):
        if self.account:
            os.chown(path, self.account["user"], self.account["group"])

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
        options = f"-h 127.0.0.1 -p {self.port} -k '' {self._settings}"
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

    def reused_database(self):
        """The same database each time, without the last caller's store. A new one means 7 MB to write."""
        if self._reused is None:
            self._reused = self.new_database()
        name = self._reused.rpartition("/")[2]
        self.sql(self._reused, f"DROP SCHEMA IF EXISTS turngate CASCADE; ALTER DATABASE {name} RESET ALL")
        return self._reused
