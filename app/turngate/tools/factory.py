"""Makes the toolsets of every kind that `settings/toolset_kinds.py` lists."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.toolsets import Toolset
from turngate.settings import Settings
from turngate.settings.toolset_kinds import TOOLSET_KINDS, source_name

if TYPE_CHECKING:
    from turngate.tools.functions import Functions


@dataclass(frozen=True)
class ToolsetParts:
    """What a toolset may be built from."""

    settings: Settings
    checker: ArgumentChecker
    functions: "Functions"


def make_toolsets(parts: ToolsetParts) -> dict[str, Toolset]:
    return {
        source_name(kind, name): toolset
        for kind, entry in TOOLSET_KINDS.items()
        for name, toolset in resolve_name(entry.factory)(parts).items()
    }
