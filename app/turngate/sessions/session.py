"""A session in memory, as the rest of the gateway sees it."""

from turngate.sessions.call_commands import CallCommands
from turngate.sessions.feedback import FeedbackCommands
from turngate.sessions.page_commands import PageCommands
from turngate.sessions.posted_messages import PostedMessages
from turngate.sessions.scheduled_turns import ScheduledTurns


class Session(ScheduledTurns, PostedMessages, CallCommands, FeedbackCommands, PageCommands):
    """Other packages use its methods, `id` and `config`. The other attributes belong to this package.

    The methods are grouped by job: `lifecycle.py`, `queries.py`, `commands.py`, `file_commands.py`,
    `call_commands.py`, `scheduled_turns.py`, `posted_messages.py`, `configuration.py`,
    `page_commands.py` and `feedback.py`.
    """
