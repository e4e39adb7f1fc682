"""All that we assume about aiohttp beyond its documentation.

`pyproject.toml` caps aiohttp's version for this reason. A test of the same name fails when
a new version behaves differently, or no longer needs this.
"""

import aiohttp


def read_after_break(content: aiohttp.StreamReader) -> bytes:
    """The bytes that arrived before the connection broke, which aiohttp hides behind its exception."""
    content.set_exception(None)  # type: ignore[arg-type]
    content.feed_eof()
    return content.read_nowait()
