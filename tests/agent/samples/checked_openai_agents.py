import asyncio

import agents
import checked
import shop
from agents import Agent, GuardrailFunctionOutput, function_tool
from openai import AsyncOpenAI

import turngate.agent


@agents.input_guardrail
async def no_passwords(context, agent, items):
    """It runs beside the model. Before the restart it never comes to a verdict on a password."""
    shop.note("input", text=items[-1]["content"])
    if (refused := "password" in items[-1]["content"]) and not checked.restarted():
        await asyncio.Event().wait()
    return GuardrailFunctionOutput(None, tripwire_triggered=refused)


@agents.output_guardrail
def polite(context, agent, output):
    shop.note("output", text=output)
    return GuardrailFunctionOutput(None, tripwire_triggered="rude" in output)


async def instructions(context, agent):
    await checked.look_first()
    return shop.PROMPT


class LooksAtTheStart(agents.AgentHooks):
    async def on_start(self, context, agent):
        await turngate.agent.current().call("look")


class Watches(agents.AgentHooks):
    async def on_llm_end(self, context, agent, response):
        shop.note("seen", text="".join(agents.ItemHelpers.extract_text(it) or "" for it in response.output))


model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
expert = Agent("expert", model=model).as_tool("expert", "Asks an expert.")
agent = Agent(
    "shop",
    instructions=instructions,
    model=model,
    tools=[function_tool(shop.whoami), function_tool(checked.pack), expert],
    handoffs=[
        Agent("billing", instructions="You do the billing.", model=model),
        Agent("counter", model=model, output_type=list[int]),
        Agent("clerk", model=model, hooks=LooksAtTheStart()),
    ],
    hooks=Watches(),
    input_guardrails=[no_passwords],
    output_guardrails=[polite],
)
