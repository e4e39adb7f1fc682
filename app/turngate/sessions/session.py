"""A session in memory, as the rest of the gateway sees it."""

from turngate.sessions.commands import TurnCommands
from turngate.sessions.configuration import ConfigCommands


class Session(TurnCommands, ConfigCommands):
    """Other packages use its methods, `id` and `config`. The other attributes belong to this package.

    The methods are grouped by job: `lifecycle.py`, `queries.py`, `commands.py`, `file_commands.py` and
    `configuration.py`.
    """
