from typing import NotRequired

import checked
import shop
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import after_agent, before_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command

from turngate.agent.langchain import SessionTools


class State(AgentState):
    basket: NotRequired[str]


def choose(runtime: ToolRuntime) -> Command:
    """Changes the graph's state."""
    chosen = ToolMessage("chosen", tool_call_id=runtime.tool_call_id)
    return Command(update={"basket": "a hat", "messages": [chosen]})


@before_agent
async def check_input(state, runtime):
    shop.note("input", text=state["messages"][-1].text)
    await checked.look_first()


@after_agent(state_schema=State)
def check_output(state, runtime):
    shop.note("output", text=state["messages"][-1].text + state.get("basket", ""))


agent = create_agent(
    ChatOpenAI(model="scripted"),
    [shop.whoami, checked.pack, choose],
    system_prompt=shop.PROMPT,
    middleware=[check_input, check_output, SessionTools()],
)
