"""Node and the npm packages that tests use, installed on first need."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import need

NODE_PROJECT = Path(__file__).parents[1] / "node"
"""Scripts in this folder can import its packages."""

CLIENT = Path(__file__).parents[2] / "app" / "turngate" / "web" / "client"
TIMEOUT = 500


def run(program, *arguments, cwd=NODE_PROJECT):
    """Run `node`, `npm` or a program of an installed package, and return its output. It must succeed."""
    path = need(shutil.which(program), f"{program} is not installed")
    done = subprocess.run([path, *arguments], cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, f"{program} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def node_modules(project=NODE_PROJECT):
    """The folder of installed packages, brought up to date with the lock file."""
    need(shutil.which("node"), "Node is not installed")
    modules = project / "node_modules"
    stamp = modules / ".lock-digest"
    with (project / "package-lock.json").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers share the folder
        digest = hashlib.file_digest(lock, "sha256").hexdigest()
        if not stamp.exists() or stamp.read_text() != digest:
            run("npm", "ci", "--no-audit", "--no-fund", cwd=project)
            stamp.write_text(digest)
    return modules


def install_client(project):
    """Pack the browser client and install it in that folder's project."""
    archive = run("npm", "pack", "--silent", CLIENT, cwd=project).strip()
    run("npm", "install", "--offline", "--no-audit", f"./{archive}", cwd=project)


def unpack_client(project):
    """The same files as `install_client` gives, for half of the time."""
    archive = run("npm", "pack", "--silent", CLIENT, cwd=project).strip()
    (folder := project / "node_modules" / "turngate").mkdir(parents=True)
    run("tar", "--extract", "--strip-components=1", "--file", project / archive, cwd=folder)


def run_package(program, *arguments, cwd=NODE_PROJECT):
    return run(node_modules() / ".bin" / program, *arguments, cwd=cwd)
