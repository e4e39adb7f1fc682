"""The estimate of a token count, for billing and for compaction, where a provider has given none.

Text is measured in UTF-8 bytes. Scripts that take more tokens for each character also take more bytes.
"""

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1600
"""Providers scale an image down, so its cost does not grow with the size of its file."""


def estimate_tokens(text_bytes: int, images: int = 0) -> int:
    return -(-max(text_bytes, 0) // BYTES_PER_TOKEN) + images * TOKENS_PER_IMAGE
