"""A folder that an agent controls, as the gateway may safely use it. These calls block.

The agent can put a link anywhere in it at any moment. So each part of a path is opened from its parent's
descriptor, and no link is ever followed.
"""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from turngate.protocol.views import WorkspaceEntry, WorkspaceEntryType, WorkspaceFolder

MAX_ENTRIES = 10_000
"""The most entries in one listing."""
MAX_DEPTH = 128
"""How deep folders may be nested for `walk`, which holds a descriptor for each level."""
MIN_ENTRY_BYTES = 4096
"""What even an empty file counts as, so that a limit on bytes also limits the number of files."""

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a named pipe would otherwise wait.
_FOLDER = _READ | os.O_DIRECTORY
_TYPES: dict[int, WorkspaceEntryType] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
}


class TooDeepError(OSError):
    pass


class ConfinedFolder:
    """Paths are relative, with `/` between their parts. Methods raise `OSError`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def open(self, path: str) -> WorkspaceFolder | BinaryIO:
        """A folder's listing, or a regular file."""
        *parents, name = _parts(path) or ["."]
        with self._folder(parents) as parent:
            descriptor = os.open(name, _READ, dir_fd=parent)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            return open(descriptor, "rb")
        try:
            return _listing(descriptor)
        finally:
            os.close(descriptor)

    def write(self, path: str, content: bytes | BinaryIO, mode: int = 0o600) -> None:
        """Make or replace a file in one step, with the folders that lead to it. They replace any link."""
        *parents, name = _parts(path) or ["."]
        draft = f".turngate-{secrets.token_hex(8)}"
        with self._folder(parents, create=True) as parent:
            try:
                with open(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb"
                ) as file:
                    if isinstance(content, bytes):
                        file.write(content)
                    else:
                        shutil.copyfileobj(content, file)
                os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def restore(self, path: str, content: bytes, mode: int = 0o600) -> None:
        """Write one of the agent's settings, even if it has put a folder there."""
        try:
            self.write(path, content, mode)
        except IsADirectoryError:
            *parents, name = _parts(path)
            with self._folder(parents) as parent:
                os.rename(name, f"moved-{secrets.token_hex(8)}", src_dir_fd=parent, dst_dir_fd=parent)
            self.write(path, content, mode)

    def copy_to(self, other: "ConfinedFolder") -> None:
        """Copy folders, regular files and links, which stay links."""
        for parent, parts, status in self._walk():
            with contextlib.suppress(FileNotFoundError):  # The agent has just removed it.
                if stat.S_ISREG(status.st_mode):
                    with open(os.open(parts[-1], _READ, dir_fd=parent), "rb") as file:
                        other.write("/".join(parts), file, status.st_mode & 0o777)
                elif stat.S_ISLNK(status.st_mode):
                    with other._folder(parts[:-1], create=True) as target:
                        os.symlink(os.readlink(parts[-1], dir_fd=parent), parts[-1], dir_fd=target)
                elif stat.S_ISDIR(status.st_mode):
                    with other._folder(parts, create=True):
                        pass

    def size(self) -> int:
        """The bytes that it takes. A file with holes counts in full, as a copy of it would."""
        return sum(
            max(status.st_size, status.st_blocks * 512, MIN_ENTRY_BYTES) for *_, status in self._walk()
        )

    def remove(self) -> None:
        """Erase it, however deep it is and whatever permissions the agent gave its folders."""
        with contextlib.suppress(FileNotFoundError), self._folder([]) as root:
            while names := os.listdir(root):
                for name in names:
                    with contextlib.suppress(FileNotFoundError):
                        _remove_one_level(root, name)
            self.root.rmdir()

    def _walk(self) -> Iterator[tuple[int, list[str], os.stat_result]]:
        """Each entry's parent descriptor, path and status."""

        def walk(folder: int, parts: list[str]) -> Iterator[tuple[int, list[str], os.stat_result]]:
            if len(parts) > MAX_DEPTH:
                raise TooDeepError(0, f"its folders are nested more than {MAX_DEPTH} deep")
            for name, status in _entries(folder):
                yield folder, [*parts, name], status
                if stat.S_ISDIR(status.st_mode):
                    with (
                        contextlib.suppress(FileNotFoundError, NotADirectoryError),
                        _opened(folder, name) as inner,
                    ):
                        yield from walk(inner, [*parts, name])

        with contextlib.suppress(FileNotFoundError), self._folder([]) as root:
            yield from walk(root, [])

    @contextlib.contextmanager
    def _folder(self, parts: list[str], *, create: bool = False) -> Iterator[int]:
        if create:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = _open_folder(None, str(self.root))
        try:
            for part in parts:
                if create:
                    with contextlib.suppress(FileNotFoundError):
                        if not stat.S_ISDIR(os.lstat(part, dir_fd=descriptor).st_mode):
                            os.unlink(part, dir_fd=descriptor)
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, 0o700, dir_fd=descriptor)
                parent, descriptor = descriptor, _open_folder(descriptor, part)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in path:
        raise FileNotFoundError(path)
    return parts


def _open_folder(parent: int | None, name: str) -> int:
    """The agent may have taken away the owner's permissions, to hide what the folder holds."""
    try:
        descriptor = os.open(name, _FOLDER, dir_fd=parent)
    except PermissionError:
        try:
            os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
        except (NotImplementedError, ValueError):  # It has just become a link.
            raise NotADirectoryError(name) from None
        descriptor = os.open(name, _FOLDER, dir_fd=parent)
    if not (mode := os.fstat(descriptor).st_mode) & stat.S_IXUSR:
        os.fchmod(descriptor, mode | stat.S_IXUSR)
    return descriptor


@contextlib.contextmanager
def _opened(parent: int, name: str) -> Iterator[int]:
    descriptor = _open_folder(parent, name)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entries(folder: int) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield entry.name, entry.stat(follow_symlinks=False)


def _listing(folder: int) -> WorkspaceFolder:
    entries = []
    for name, status in islice(_entries(folder), MAX_ENTRIES + 1):
        kind = _TYPES.get(stat.S_IFMT(status.st_mode), "other")
        shown = os.fsencode(name).decode(errors="replace")
        entries.append(WorkspaceEntry(shown, kind, status.st_size if kind == "file" else 0))
    entries.sort(key=lambda entry: (entry.type != "directory", entry.name))
    return WorkspaceFolder(entries[:MAX_ENTRIES], len(entries) > MAX_ENTRIES)


def _remove_one_level(root: int, name: str) -> None:
    """Remove a file, or a folder whose own folders are moved up. So no depth needs any recursion."""
    if not stat.S_ISDIR(os.lstat(name, dir_fd=root).st_mode):
        os.unlink(name, dir_fd=root)
        return
    with _opened(root, name) as folder:
        os.fchmod(folder, 0o700)
        for inner, status in list(_entries(folder)):
            if stat.S_ISDIR(status.st_mode):
                with _opened(folder, inner) as moved:
                    os.fchmod(moved, 0o700)
                os.rename(inner, secrets.token_hex(16), src_dir_fd=folder, dst_dir_fd=root)
            else:
                os.unlink(inner, dir_fd=folder)
    os.rmdir(name, dir_fd=root)
