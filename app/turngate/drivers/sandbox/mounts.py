"""What a sandbox sees of the machine's files, as bubblewrap's arguments."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

SHARED_MEMORY_BYTES = 64 * 1024 * 1024
PYTHON = os.path.realpath(sys.executable)

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "fonts"),
    *("ssl/certs", "ssl/openssl.cnf"),
)
_NOT_PROGRAMS = ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")
"""Where people keep applications, settings and data."""


def mount_arguments(
    command: Sequence[str], readable: Iterable[Path], secret: Iterable[Path], writable: Mapping[str, Path]
) -> list[str]:
    """`secret` paths stay hidden inside any other. `writable` maps a path in the sandbox to its folder."""
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    arguments += ["--size", str(SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"]
    for path in filter(os.path.exists, _SYSTEM):
        how = ["--symlink", os.readlink(path)] if os.path.islink(path) else ["--ro-bind", path]
        arguments += [*how, path]
    for name in _SYSTEM_SETTINGS:
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    for file in Path(__file__).with_name("etc").iterdir():
        arguments += ["--ro-bind", str(file), f"/etc/{file.name}"]
    emptied = [path for path in _NOT_PROGRAMS if os.path.isdir(path) and not os.path.islink(path)]
    arguments += [word for path in emptied for word in ("--tmpfs", path)]

    # A program or the data folder may lie under /tmp, so that is mounted before them, and the rest after.
    arguments += ["--bind", str(writable["/tmp"]), "/tmp"] if "/tmp" in writable else []
    visible = [Path(path) for path in _SYSTEM if os.path.exists(path)]
    wanted = {
        *_python_files(Path(PYTHON).parent.parent),
        *_python_files(Path(sys.base_prefix)),
        *readable,
        *_program_files(command),
    }
    for folder in sorted(wanted):
        if not _within(folder, visible) or _within(folder, map(Path, emptied)):
            arguments += ["--ro-bind", str(folder), str(folder)]
            visible.append(folder)
    if not _within(Path(command[0]), visible):
        arguments += ["--symlink", os.path.realpath(command[0]), command[0]]

    for hidden in {str(place) for path in secret for place in _places(path, visible)}:
        if os.path.isdir(hidden):
            arguments += ["--tmpfs", hidden]
            emptied.append(hidden)
        else:
            arguments += ["--ro-bind", os.devnull, hidden]
    for inside, folder in writable.items():
        arguments += ["--bind", str(folder), inside] if inside != "/tmp" else []
    # These are held in memory, where no limit would count what is written to them.
    return arguments + [word for path in (*emptied, "/dev", "/") for word in ("--remount-ro", path)]


def _program_files(command: Sequence[str]) -> Iterator[Path]:
    """The program and any script. One that npm or pip installed needs the packages beside it."""
    for file in (Path(word) for word in command if os.path.isabs(word) and os.path.isfile(word)):
        real = file.resolve()
        packages = [parent for parent in real.parents if parent.name == "node_modules"]
        yield from packages[-1:]
        for prefix in (file.parent.parent, real.parent.parent):
            yield from _python_files(prefix) if (prefix / "pyvenv.cfg").is_file() else ()
        yield real if str(file) == command[0] else file


def _python_files(prefix: Path) -> Iterator[Path]:
    """Not the whole prefix, which may be a project's folder or somebody's home."""
    return filter(Path.exists, (prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")))


def _places(secret: Path, visible: list[Path]) -> Iterator[Path]:
    """Where a path would be seen. A mounted folder may be a link to the one that holds it."""
    if secret.exists():
        for folder in visible:
            if secret.resolve().is_relative_to(folder.resolve()) and str(folder) not in _SYSTEM[1:]:
                yield folder / secret.resolve().relative_to(folder.resolve())


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
