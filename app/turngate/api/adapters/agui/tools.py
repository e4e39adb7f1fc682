"""The tools that an AG-UI client sends with every run, joined to those that the session has."""

from turngate.api.adapters.bodies import AguiTool
from turngate.api.middleware.authorization import RequestContext
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions import commands
from turngate.sessions.machine import records


async def declare_tools(visit: RequestContext, posted: list[AguiTool]) -> None:
    """Replace the tools of earlier runs. One that was declared any other way stays as it is."""
    session = visit.session
    asked = check_tools([_declaration(tool) for tool in posted])
    earlier = await session.archive.record(records.AGUI_TOOLS, list[Tool]) or []
    kept = {tool.name: tool for tool in session.config.tools if tool not in earlier}
    own = [tool for tool in asked if tool.name not in kept]
    wanted = {tool.name: tool for tool in (*kept.values(), *own)}
    if wanted != {tool.name: tool for tool in session.config.tools}:
        await commands.set_tools(session, visit.caller, [tool.for_caller() for tool in wanted.values()])
        session.log.put(records.AGUI_TOOLS, own)


def _declaration(tool: AguiTool) -> JsonObject:
    extra = {key: (tool.metadata or {}).get(key) for key in ("capability", "approval")}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters or None} | extra
