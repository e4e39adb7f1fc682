"""A run of frames as one value.

Most frames of a run begin alike, with their method and ids, and that is most of a token's bytes. The
beginning is kept once: a byte for its length, the beginning itself, and the frames with a mark in its place.
"""

_MARK = b"\xff"
"""Never part of UTF-8."""
_SHORTEST, _LONGEST = 16, 255
_FEWEST_FRAMES = 4


def pack(frames: list[bytes]) -> bytes:
    lines = b"\n".join(frames)
    if len(frames) >= _FEWEST_FRAMES and _MARK not in lines:
        middle = len(frames) // 2
        # Digits at the end are the start of a `seq`, which only some of the frames share.
        shared = _common_prefix(frames[middle - 1], frames[middle]).rstrip(b"0123456789")
        if (size := len(shared)) >= _SHORTEST:
            # `lines.replace` is slower: with so long a pattern, it sets up its search at every match.
            marked = [_MARK + frame[size:] if frame.startswith(shared) else frame for frame in frames]
            return bytes([size]) + shared + b"\n".join(marked)
    return b"\0" + lines


def unpack(packed: bytes) -> list[bytes]:
    shared, lines = packed[1 : 1 + packed[0]], packed[1 + packed[0] :]
    return (lines.replace(_MARK, shared) if shared else lines).split(b"\n")


def _common_prefix(one: bytes, other: bytes) -> bytes:
    length = min(len(one), len(other), _LONGEST)
    differing_bits = (int.from_bytes(one[:length]) ^ int.from_bytes(other[:length])).bit_length()
    return one[: length - (differing_bits + 7) // 8]
