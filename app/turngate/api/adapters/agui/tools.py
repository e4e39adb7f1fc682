"""The tools that an AG-UI client sends with every run, joined to those that the session has."""

from turngate.api.adapters.bodies import AguiTool
from turngate.api.middleware.authorization import RequestContext
from turngate.protocol.jsonio import JsonObject


async def declare_tools(visit: RequestContext, posted: list[AguiTool]) -> None:
    await visit.session.set_agui_tools(visit.caller, [_declaration(tool) for tool in posted])


def _declaration(tool: AguiTool) -> JsonObject:
    extra = {key: (tool.metadata or {}).get(key) for key in ("capability", "approval")}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters or None} | extra
