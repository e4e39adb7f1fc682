"""The name and the bytes of a file that a caller sends, and the limits on files."""

import binascii
import io
import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_FILENAME_LENGTH = 255
MAX_FILES = 20
"""In one message."""
MAX_FILE_TEXT_BYTES = 1_000_000
"""The highest `limits.file_text_bytes`, and so about the most text that is taken from a PDF."""
MAX_NATIVE_PDF_PAGES = 100
"""In one model request. Anthropic takes no more for most models."""

CHUNK_BYTES = 256 * 1024
"""Files are stored and passed on in chunks of this size. It is part of the store's format."""
# Control characters, line separators, surrogates, and the marks that reverse how a name is shown.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean_filename(given: str | None) -> str:
    """The last part of a path, as one line. A name that is too long keeps its end, with the extension."""
    name = (given or "").rpartition("/")[2].rpartition("\\")[2][-MAX_FILENAME_LENGTH:]
    return _UNPRINTABLE.sub("_", name).strip() or "file"


def chunks_of(data: bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def decode_data_url(url: str) -> bytes:
    """The bytes of a `data:` URL. Raises `ValueError`. It works in steps, so that other threads can run."""
    comma = url.find(",")
    if not url.startswith("data:") or comma < 0:
        raise ValueError("is not a data: URL")
    is_base64 = url[:comma].lower().endswith(";base64")
    data, rest = io.BytesIO(), ""
    for start in range(comma + 1, len(url), CHUNK_BYTES):
        step = url[start : start + CHUNK_BYTES]
        if is_base64:  # The `base64` command and MIME encoders wrap their lines.
            rest += "".join(step.split())
            whole = len(rest) - len(rest) % 4
        else:
            rest += step
            whole = len(rest) if (escape := rest.find("%", len(rest) - 2)) < 0 else escape
        data.write(_decode(rest[:whole], is_base64))
        rest = rest[whole:]
    data.write(_decode(rest + "=" * (-len(rest) % 4 if is_base64 else 0), is_base64))
    return data.getvalue()


def _decode(text: str, is_base64: bool) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True) if is_base64 else unquote_to_bytes(text)
    except ValueError:
        raise ValueError("is not valid base64") from None
