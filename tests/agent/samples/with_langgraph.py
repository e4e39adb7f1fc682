import shop
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI

from turngate.agent.langchain import SessionTools

agent = create_agent(
    ChatOpenAI(model="scripted", stream_usage=True),
    [shop.whoami, shop.refund, shop.ship, shop.explode],
    system_prompt=shop.PROMPT,
    middleware=[SessionTools(), HumanInTheLoopMiddleware({"refund": True})],
)
