"""A session in memory, as the rest of the gateway sees it."""

from turngate.sessions.commands.calls import CallCommands
from turngate.sessions.commands.feedback import FeedbackCommands
from turngate.sessions.commands.pages import PageCommands
from turngate.sessions.commands.posted_messages import PostCommands
from turngate.sessions.commands.scheduled_turns import ScheduleCommands


class Session(ScheduleCommands, PostCommands, CallCommands, FeedbackCommands, PageCommands):
    """Other packages use its methods, `id` and `config`. The other attributes belong to this package.

    The methods are in `lifecycle.py`, and grouped by job in `commands/`.
    """
