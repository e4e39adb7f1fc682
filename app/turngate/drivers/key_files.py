"""Files that hold providers' credentials, which exist only while a process needs them.

A file is removed when the last process that uses it has stopped. If the gateway is killed, the process's
watchdog removes it. If the whole machine stops, the gateway's next start does.
"""

from collections.abc import Mapping
from pathlib import Path

from turngate.drivers.environment import write_private
from turngate.protocol.errors import StartupError

# The wildcards around each name also match a draft that `write_private` did not finish.
_LEFTOVERS = (
    "*/home/.jan/*config.toml*",
    "*/owners/*/home/.jan/*config.toml*",
    "*/dsh/profiles/*/turngate/*providers.patch.yml*",
)

_users: dict[Path, set[object]] = {}


def write_key_files(files: Mapping[Path, str], user: object) -> None:
    for path, text in files.items():
        _users.setdefault(path, set()).add(user)
        write_private(path, text)


def release_key_files(user: object) -> None:
    for path, users in list(_users.items()):
        users.discard(user)
        if not users:
            del _users[path]
            if path.is_file():
                path.unlink()


def remove_leftover_key_files(data_dir: Path) -> None:
    """Call this before any runtime starts. It also covers runtimes that are no longer configured."""
    try:
        for pattern in _LEFTOVERS:
            for path in (data_dir / "runtimes").glob(pattern):
                # A sandbox's shell can put a link in its home, which must not lead this elsewhere.
                if not path.parent.is_symlink() and not path.is_dir():
                    path.unlink()
    except OSError as error:
        raise StartupError(f"cannot remove {error.filename}, which may hold keys: {error.strerror}") from None
