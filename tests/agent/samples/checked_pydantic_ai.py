import checked
import shop
from pydantic_ai import Agent, ModelRetry

agent = Agent("openai-chat:scripted", system_prompt=shop.PROMPT, tools=[shop.whoami, checked.pack])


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
