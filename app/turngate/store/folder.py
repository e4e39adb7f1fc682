"""The data folder, and getting files onto the disk."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

_OUR_FILES = ["/store.*", "/operator.*", "/runtimes/", "/restoring-*/", "/replaced-*/"]


def make_data_folder(folder: Path) -> None:
    """Make the folder if it is missing, and keep Turngate's files in it out of git. Raises `OSError`.

    A folder that exists may be shared. It keeps its mode, and git goes on seeing the other files in it.
    """
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in missing:
        sync_folder(path.parent)
    ignore_file = folder / ".gitignore"
    with suppress(PermissionError):  # The file is somebody else's, so they must keep it up to date.
        if ignore_file.exists():
            present, wanted = ignore_file.read_text(errors="replace").splitlines(), _OUR_FILES
        else:
            present, wanted = [], ["*"] if missing else [*_OUR_FILES, "/.gitignore"]
        lines = [line for line in wanted if line not in present]
        if lines and "*" not in present:
            with open(ignore_file, "a", opener=open_private) as file:
                file.write("\n".join(["", "# Turngate's data", *lines, ""]))


def open_private(path: str | Path, flags: int) -> int:
    """Open a file, and make it readable by this user alone if it is new. A symbolic link is not followed."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def sync_file(descriptor: int) -> None:
    """Wait until the file's contents would survive a power cut."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):  # On macOS, fsync stops at the drive's cache.
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: Path) -> None:
    """Wait until the folder's list of files would survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
