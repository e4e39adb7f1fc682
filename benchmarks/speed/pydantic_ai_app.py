"""The chat route that Pydantic AI's manual shows, on FastAPI: no log and no users."""

import sys

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

port, base_url = sys.argv[1:]
agent = Agent(OpenAIChatModel("paced", provider=OpenAIProvider(base_url=base_url, api_key="none")))
app = FastAPI()


@app.post("/chat")
async def chat(request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agent, sdk_version=7)


uvicorn.run(app, port=int(port), log_level="critical")
