"""The headers that a session's requests to an MCP server carry."""

import re
import time
from urllib.parse import quote

from turngate.protocol.errors import TurngateError
from turngate.protocol.template import fill_template
from turngate.protocol.utils.clock import utc_date
from turngate.sessions.toolsets import ToolContext, ToolsetError
from turngate.settings.tables.mcp import McpServer

Headers = tuple[tuple[str, str], ...]

_NEEDS_ENCODING = re.compile(r"[^ -~]|%|^ | \Z")


def render_headers(settings: McpServer, context: ToolContext) -> Headers:
    """Raises `ToolsetError` if a value is missing, since a server might take an empty tenant for any."""
    user = context.owner and _encoded(context.owner)
    attributes = {key: _encoded(value) for key, value in context.attributes.items()}
    date = utc_date(time.time())
    try:
        return tuple(
            (name, fill_template(template.get_secret_value(), user, attributes, date))
            for name, template in settings.headers.items()
        )
    except TurngateError as error:
        raise ToolsetError(error.detail) from None


def _encoded(value: str) -> str:
    """Percent-encode what a header cannot carry, in such a way that different values stay different."""
    return _NEEDS_ENCODING.sub(lambda found: quote(found[0], safe=""), value)
