"""Records of store format 1 in today's shapes. They are upgraded as they are read."""


def upgrade_receipt(data: bytes) -> bytes:
    """Format 1 stored only the turn's id, as a JSON string."""
    return b'{"turn_id":%b}' % data if data.startswith(b'"') else data
