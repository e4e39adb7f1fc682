"""What a runtime's process is given: a program, a minimal environment and folders of its own."""

import os
import shutil
import site
import stat
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from turngate.protocol.errors import StartupError
from turngate.protocol.ids import digest

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
NETWORK_VARIABLES = (
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", *NETWORK_VARIABLES)


class Folders:
    """Absolute paths under `<data_dir>/runtimes/<name>/`: the runtime's shared folders, or one owner's."""

    def __init__(self, data_dir: Path, runtime: str, owner: str | None = None) -> None:
        shared = data_dir.absolute() / "runtimes" / quote(runtime, safe="").replace(".", "%2E")
        self.root = shared if owner is None else shared / "owners" / digest(owner)
        self.home = self.root / "home"
        self.workspace = self.root / "workspace"
        self.temporary = self.root / "tmp"

    def create(self) -> None:
        """Make the folders, for this OS user alone."""
        for folder in (self.root, self.home, self.workspace, self.temporary):
            _make_private(folder)
            folder.chmod(0o700)


def move_runtime_files(data_dir: Path, old: str, new: str) -> None:
    """Give the runtime `new` those files of `old` that it does not have."""
    folders = [(Folders(data_dir, old).root, Folders(data_dir, new).root)]
    while folders:
        source, target = folders.pop()
        for path in list(source.glob("*")):
            if not os.path.lexists(moved := target / path.name):
                _make_private(target)
                path.rename(moved)
            # A shell may have left links.
            elif all(stat.S_ISDIR(it.lstat().st_mode) for it in (path, moved)):
                folders.append((path, moved))


def inherited_environment() -> dict[str, str]:
    """Only what is on an allow-list is inherited, so no key or database address is."""
    return {"PATH": os.defpath} | {name: os.environ[name] for name in _INHERITED if name in os.environ}


def child_environment(folders: Folders, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    own = {"HOME": str(folders.home), "TMPDIR": str(folders.temporary)}
    return {**inherited_environment(), **own, **(extra or {})}


def python_variables() -> dict[str, str]:
    """With these, a Python that has another home and working folder still finds this package."""
    variables = {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
    if search_path := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    return variables


def find_program(command: Sequence[str], advice: str) -> list[str]:
    """`command` with its program and any script as absolute paths, since the child starts elsewhere."""
    program = os.path.expanduser(command[0])
    found = shutil.which(program)
    if found is None:
        fault = "is not executable" if os.sep in program and os.path.exists(program) else "was not found"
        raise StartupError(f"the program '{command[0]}' {fault}; {advice}")
    return [os.path.abspath(found), *map(_anchored, command[1:])]


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by this OS user alone."""
    _make_private(path.parent)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _anchored(argument: str) -> str:
    names_a_file = ("." in argument or os.sep in argument) and os.path.isfile(argument)
    return os.path.abspath(argument) if names_a_file else argument


def _make_private(folder: Path) -> None:
    if not folder.is_dir():
        _make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
