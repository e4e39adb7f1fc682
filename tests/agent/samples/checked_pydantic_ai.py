import checked
import shop
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import ProcessEventStream
from pydantic_ai.messages import PartDeltaEvent, PartEndEvent, PartStartEvent, TextPart, TextPartDelta


async def watch(context, events):
    streamed = ""
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                streamed = text
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                streamed += text
            case PartEndEvent(part=TextPart(content=text)):
                shop.note("streamed", text=streamed)
                shop.note("seen", text=text)


agent = Agent(
    "openai-chat:scripted",
    system_prompt=shop.PROMPT,
    tools=[shop.whoami, checked.pack],
    capabilities=[ProcessEventStream(watch)],
)


@agent.system_prompt
async def greet() -> str:
    await checked.look_first()
    return "Be kind."


@agent.output_validator
def polite(output):
    shop.note("output", text=output)
    if "rude" in output:
        raise ModelRetry("Be polite.")
    return output
