import shop
from pydantic_ai import Agent, Tool

tools = [shop.whoami, shop.ship, shop.explode, Tool(shop.refund, requires_approval=True)]
agent = Agent("openai-chat:scripted", system_prompt=shop.PROMPT, tools=tools)
