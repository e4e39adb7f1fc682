"""The fixed limits of the public contract. The adjustable ones are `turngate.settings.Limits`."""

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
"""A request body, a WebSocket message, or a line to or from a runtime (its LF included)."""

MAX_POSTED_HISTORY_BYTES = 256 * 1024 * 1024
"""The body of a chat library's request, which repeats the whole conversation. It is not held whole."""

MAX_JSON_DEPTH = 128
MAX_JSON_VALUES = 250_000
"""In one message, counting keys, and `[]` or `{}` twice. Decoded, a value may be 20 times its text."""

MAX_TOOL_NAME_LENGTH = 1024
MAX_TOOLS_BYTES = 1024 * 1024
"""A session's declarations together. They stay in memory, and go out with every view of it."""

MAX_EDIT_BYTES = 1024 * 1024
"""The arguments in a decision. The model is told them together with the call's result."""
MAX_REASON_LENGTH = 4096
MAX_COMMENT_LENGTH = 4096
PREVIEW_LENGTH = 120
MAX_QUERY_LENGTH = 256

MAX_METADATA_BYTES = 16 * 1024
MAX_OUTPUT_SCHEMA_BYTES = 256 * 1024
MAX_OUTPUT_BYTES = 2 * 1024 * 1024
MAX_QUEUED_TURNS = 32
MAX_SCHEDULED_TURNS = 100
"""In one session."""
MAX_SCHEDULE_DAYS = 400

# Jan's caps, which hold for every runtime.
MAX_TOOLS = 128
MAX_IMAGES = 8
MAX_IMAGE_BYTES = 5 * 1024 * 1024
MAX_MESSAGE_IMAGE_BYTES = 10 * 1024 * 1024
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
