import agents
import shop
from agents import Agent, function_tool
from openai import AsyncOpenAI


@agents.input_guardrail(run_in_parallel=False)
def no_passwords(context, agent, items):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered="password" in str(items))


@function_tool
def tracing() -> str:
    return type(agents.get_current_trace()).__name__


common = {
    "model": agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI()),
    "model_settings": agents.ModelSettings(include_usage=True),
}
refund = function_tool(shop.refund, needs_approval=True)
billing = Agent("billing", instructions="You do the billing.", tools=[refund], **common)
agent = Agent(
    "shop",
    instructions=shop.PROMPT,
    tools=[*map(function_tool, (shop.whoami, shop.ship, shop.explode)), refund, tracing],
    handoffs=[agents.handoff(billing)],
    input_guardrails=[no_passwords],
    **common,
)
billing.handoffs.append(agent)
