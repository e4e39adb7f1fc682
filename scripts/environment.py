"""The set-up that every script shares: `.venv`, holding the versions in `requirements.lock`.

It uses only the standard library, and parses on a Python too old to run Turngate, so that it can say so.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
LOCK = ROOT / "requirements.lock"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"

_OLDEST_PYTHON = (3, 11)
_NEWER_NAMES = [f"python3.{minor}" for minor in range(11, 20)]


class SetupError(SystemExit):
    """Ends the script with one line."""

    def __init__(self, reason: object) -> None:
        super().__init__(f"Set-up failed: {reason}")


def prepare(*parts: str) -> None:
    """Install Turngate and the named extras and dependency groups, unless that has been done."""
    if sys.version_info < _OLDEST_PYTHON:
        _restart_on_newer_python()
    try:
        with LOCK.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Scripts started together take turns.
            _create_venv()
            for part in ("build", "turngate", *parts):
                _install(part)
    except OSError as error:
        raise SetupError(error) from None
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def prepare_for_development() -> None:
    prepare("postgres", "mcp", "otel", "dev")
    try:
        prepare("oda")
    except SetupError:
        print("Oda has builds for some platforms only; going on without it.", file=sys.stderr)


def needed_extras(flags: "list[str]") -> "list[str]":
    """The extras that `turngate serve` would need with these flags. Turngate must be installed."""
    command = [str(PYTHON), "-P", "-m", "turngate.settings.extras", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.split()


def run(program: str, *arguments: str) -> NoReturn:
    """Become a program of `.venv`, so that signals and the exit status are its own."""
    path = VENV / "bin" / program
    search_path = os.pathsep.join([str(path.parent), os.environ.get("PATH", os.defpath)])
    os.execve(path, [str(path), *arguments], {**os.environ, "PATH": search_path})


def _restart_on_newer_python() -> NoReturn:
    for name in (str(PYTHON), *_NEWER_NAMES):
        path = shutil.which(name)
        if path and _succeeds(path, "-c", f"import sys; sys.exit(sys.version_info < {_OLDEST_PYTHON})"):
            os.execv(path, [path, *sys.argv])
    sys.exit(f"Turngate needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")


def _succeeds(*command: object) -> bool:
    quiet = subprocess.DEVNULL
    return subprocess.call([str(word) for word in command], stdout=quiet, stderr=quiet) == 0


def _create_venv() -> None:
    if PYTHON.exists() and any(VENV.glob("lib/*/site-packages/pip")):
        return
    if not PYTHON.exists():
        # Its Python has gone, or it was never made. Nothing that is not an environment is cleared.
        clear = ["--clear"] if (VENV / "pyvenv.cfg").exists() else []
        if not _succeeds(sys.executable, "-m", "venv", "--without-pip", *clear, VENV):
            raise SetupError(f"could not create {VENV}")
    # Debian and Ubuntu ship ensurepip separately, but their pip can fill an environment too.
    if not (
        _succeeds(PYTHON, "-m", "ensurepip")
        or _succeeds(sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip")
    ):
        raise SetupError(f"{sys.executable} has neither ensurepip nor pip; on Debian, install python3-venv")


def _install(part: str) -> None:
    import tomllib  # Not at the top, since an old Python has none.

    manifest = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project = manifest["project"]
    itself = ["--no-build-isolation", "--editable", str(ROOT)]
    parts = {"turngate": itself, **project["optional-dependencies"], **manifest["dependency-groups"]}
    wanted = parts.get(part)
    if wanted is None:
        raise SetupError(f"pyproject.toml has no extra or dependency group named '{part}'")
    stamp = VENV / f".installed-{part}"
    digest = hashlib.sha256(repr((wanted, project)).encode() + LOCK.read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up .venv: {part}", file=sys.stderr, flush=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]
    done = subprocess.run([*pip, "--constraint", LOCK.name, *wanted], cwd=ROOT, capture_output=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout + done.stderr)
        raise SetupError(f"pip could not install '{part}'; its reason is above")
    stamp.write_text(digest)
