"""What an open page declares, and which of the pages' tools the model is offered. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_TOOLS, MAX_TOOLS_BYTES
from turngate.protocol.schema.json_schema import is_quickly_valid
from turngate.protocol.tools import Tool
from turngate.sessions.machine.config import Config, PageTools


@dataclass(frozen=True)
class Page:
    tab: str
    """Identifies the browser tab. It stays the same when the tab reloads or navigates."""
    tools: dict[str, Tool]
    bare: frozenset[str] = frozenset()
    """The tools of which it gave only the name. It runs their calls whatever the schema is."""
    operator: bool = False

    def can_run(self, tool: Tool, args: Raw) -> bool:
        """Whether the page's handler can take these arguments, which the model wrote for `tool`."""
        own = self.tools.get(tool.name)
        return own is not None and (
            own.name in self.bare
            or own.schema == tool.schema
            or own.parameters == tool.parameters
            or (same_fields(own, tool) and is_quickly_valid(own.schema, args))
        )


def same_fields(one: Tool, other: Tool) -> bool:
    """A page may change a schema's details as it goes, such as an `enum` of the items on screen."""
    return fields_of(one) == fields_of(other)


def fields_of(tool: Tool) -> set[str]:
    return set(tool.parameters.get("properties") or ())


def choose_offers(config: Config, pages: Iterable[Page]) -> PageTools:
    """Where two pages declare one name, or the limits leave no room for all tools, the earlier page wins."""
    declared = [(page, tool) for page in pages for tool in page.tools.values()]
    if not declared and not config.pages.handled:
        return PageTools()
    own = {tool.advertised: tool for tool in config.tools}
    chosen: dict[str, Tool] = {}
    room, room_bytes = MAX_TOOLS - len(own), MAX_TOOLS_BYTES
    for page, tool in sorted(declared, key=lambda pair: pair[1].name in pair[0].bare):
        key = tool.advertised
        offer = _in_place_of(own[key], tool, page, config) if key in own else tool
        if offer is None or key in chosen:
            continue
        if (room > 0 or key in own) and (size := len(encode(offer))) <= room_bytes:
            chosen[key] = offer
            room, room_bytes = room - (key not in own), room_bytes - size
    handled = {*config.pages.handled, *(tool.name for _, tool in declared)}
    # The order does not follow the pages', so that a change of tab does not spoil a provider's cache.
    places = {tool.name: place for place, tool in enumerate(config.pages.tools)}
    return PageTools(
        sorted(chosen.values(), key=lambda tool: places.get(tool.name, len(places))),
        [tool.name for tool in config.tools if tool.name in handled and tool.executor == "client"],
    )


def _in_place_of(own: Tool, tool: Tool, page: Page, config: Config) -> Tool | None:
    """The page's declaration, if it may stand in for the session's."""
    if tool.name in page.bare or tool.name != own.name or tool == own or own.source:
        return None
    if own.name not in config.locked_tools:
        return tool
    if not page.operator:
        return None
    needed = own.needs_approval(config.permissions)
    return replace(tool, approval=needed) if needed and tool.approval != "always" else tool
