"""Reads a PDF or a text file. It runs in a process of its own, since a file can be made to cost anything."""

import contextlib
import io
import math
import resource
import signal
import sys
import time

import msgspec

from turngate.protocol.conversation.uploads import MAX_FILE_TEXT_BYTES

PDF, TEXT, BINARY = "application/pdf", "text/plain", "application/octet-stream"
MAX_PROCESS_BYTES = 1024 * 1024 * 1024
MAX_CPU_SECONDS = 20
PAGES_CPU_SECONDS = 10
"""No further page of a PDF is read after this long."""

_ENCODINGS = {
    "utf_8": 0,
    **dict.fromkeys(("utf_16", "utf_32", "cp1252", "cp1250", "cp1251", "cp932", "cp949", "gb18030"), 1),
    **dict.fromkeys(("utf_16_le", "utf_16_be"), 2),
}
"""Each with its rank. Other text is hardly ever valid UTF-8, and nearly any is valid UTF-16 without a mark.

Left to itself, the library takes short UTF-8 such as "5 €" for Japanese, and "café" in cp1252 for UTF-16.
"""


class Reading(msgspec.Struct, omit_defaults=True):
    media_type: str = TEXT
    problem: str | None = None
    """Why the file is refused, as the end of a sentence that begins with its name."""
    encoding: str = "utf_8"
    pages: int = 0
    pages_read: int = 0
    encrypted: bool = False
    """It opens without a password, but providers refuse it."""
    text: str = ""
    """Of a PDF's first `pages_read` pages."""


def read_text(data: bytes) -> Reading:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=[*_ENCODINGS], threshold=math.inf, preemptive_behaviour=False)
    for match in sorted(matches, key=lambda match: _ENCODINGS[match.encoding]):
        if "\0" not in str(match):
            return Reading(encoding=match.encoding)
    return Reading(problem="is not text, a PDF, or a PNG, JPEG, GIF or WebP image")


def read_pdf(data: bytes) -> Reading:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError, LimitReachedError

    texts: list[str] = []
    size = 0
    deadline = time.process_time() + PAGES_CPU_SECONDS
    try:
        pdf = PdfReader(io.BytesIO(data))
        for page in pdf.pages:
            texts.append(page.extract_text().strip())
            size += len(texts[-1])
            if size > MAX_FILE_TEXT_BYTES or time.process_time() > deadline:
                break
        pages = len(pdf.pages)
    except FileNotDecryptedError:
        return Reading(problem="is an encrypted PDF: save a copy that opens without a password")
    except (MemoryError, LimitReachedError):
        return Reading(problem="is a PDF that takes too much memory to read")
    except Exception:  # pypdf raises errors of many types for a malformed file.
        pages = 0
    if not pages:
        return Reading(problem="is a damaged PDF")
    text = "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(texts, 1) if text)
    text = text[: MAX_FILE_TEXT_BYTES + 1].encode(errors="replace").decode().replace("\0", "")
    return Reading(PDF, pages=pages, pages_read=len(texts), encrypted=pdf.is_encrypted, text=text)


def _main() -> None:
    """Read the file on standard input, and write its `Reading` as JSON."""
    with contextlib.suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
    data = sys.stdin.buffer.read()
    is_pdf = data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")
    sys.stdout.buffer.write(msgspec.json.encode(read_pdf(data) if is_pdf else read_text(data)))


if __name__ == "__main__":
    _main()
