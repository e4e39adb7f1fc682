"""A Pydantic AI agent with dependencies, a typed output, and a validator that has the model try again."""

from dataclasses import dataclass, field

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, RunContext

from turngate.agent import current


@dataclass
class Customer:
    name: str | None = field(default_factory=lambda: current().owner)


class Order(BaseModel):
    count: int


agent = Agent("openai-chat:scripted", deps_type=Customer, output_type=[Order, str])


@agent.instructions
def serve(ctx: RunContext[Customer]) -> str:
    return f"You serve {ctx.deps.name}."


@agent.output_validator
def polite(output):
    if output == "Go away.":
        raise ModelRetry("Be polite.")
    return output
