"""Operator keys. A gateway that is given none makes one, and keeps it in its data folder."""

import secrets
from contextlib import suppress
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.settings import Settings
from turngate.settings.sources.files import read_text
from turngate.settings.values import MIN_OPERATOR_KEY_LENGTH
from turngate.store.folder import make_data_folder, open_private, sync_file, sync_folder

KEY_FILE = "operator.key"


def key_file(settings: Settings) -> Path | None:
    """Where the generated key is kept, unless this gateway has configured keys or is keyless."""
    if settings.auth.api_keys or settings.auth.keyless:
        return None
    return settings.data_dir.absolute() / KEY_FILE


def operator_keys(settings: Settings, *, generate: bool) -> list[str]:
    """A starting gateway passes `generate`, which makes a missing key file. Raises `StartupError`."""
    path = key_file(settings)
    if path is None:
        return settings.auth.key_values()
    try:
        if not path.exists():
            if not generate:
                return []
            _write_durably(path, f"tg_{secrets.token_hex(24)}")
    except OSError as error:
        raise StartupError(f"cannot keep an operator key in {path}: {error.strerror}") from None
    if generate:
        note_port(settings, None)  # The last gateway's port is out of date.
    key = read_text(path).strip()
    if len(key) < MIN_OPERATOR_KEY_LENGTH or not all("!" <= character <= "~" for character in key):
        wanted = f"one key of at least {MIN_OPERATOR_KEY_LENGTH} ASCII characters"
        raise StartupError(f"{path} must hold {wanted}; delete it to have a new one made")
    return [key]


def note_port(settings: Settings, port: int | None) -> None:
    """Tell local clients which port the generated key is for. A mounted gateway does not know its port."""
    if path := key_file(settings):
        with suppress(OSError), open(path.with_suffix(".port"), "w", opener=open_private) as file:
            print(port or "", file=file)


def _write_durably(path: Path, text: str) -> None:
    """After a power cut the file is whole or absent, so a key that somebody has copied never changes."""
    make_data_folder(path.parent)
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=open_private) as file:
        print(text, file=file, flush=True)
        sync_file(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)
