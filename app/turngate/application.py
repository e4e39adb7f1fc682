"""The code that an application gives to `create_app`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from turngate.hooks import BeforeTool, BeforeTurn

if TYPE_CHECKING:
    from turngate.client import ServerTools


@dataclass(frozen=True)
class ApplicationCode:
    tools: "ServerTools | None" = None
    before_turn: BeforeTurn | None = None
    before_tool: BeforeTool | None = None

    def __post_init__(self) -> None:
        if self.tools is not None and not hasattr(self.tools, "handlers"):
            raise TypeError(f"tools must be a turngate.client.ServerTools, not {type(self.tools).__name__}")
        for name, hook in (("before_turn", self.before_turn), ("before_tool", self.before_tool)):
            if hook is not None and not callable(hook):
                raise TypeError(f"{name} must be a function, not {type(hook).__name__}")


NO_CODE = ApplicationCode()
