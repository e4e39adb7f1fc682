"""Middleware that is nearer to the model than `SessionTools` would check only the rest of a cut answer."""

from importlib.util import find_spec
from types import SimpleNamespace

from tests.support.needs import need


async def test_an_answer_is_carried_on_only_if_no_middleware_is_nearer_to_the_model():
    need(find_spec("langchain") is not None, "run scripts/setup frameworks")
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call
    from langchain_core.language_models import FakeListChatModel

    from turngate.agent.frameworks.langgraph.adapter import CURRENT_RUN
    from turngate.agent.langchain import SessionTools

    @wrap_model_call
    async def guard(request, handler):
        return await handler(request)

    async def resumable(*middleware):
        agent, found = create_agent(FakeListChatModel(responses=["Hello."]), middleware=middleware), []
        async for call in agent.astream({"messages": ["Hi."]}, stream_mode="custom"):
            found.append(call.resumable)
            call.set()
        return found

    token = CURRENT_RUN.set(SimpleNamespace(host=SimpleNamespace(offered=dict)))
    try:
        assert await resumable(guard, SessionTools()) == [True]
        assert await resumable(SessionTools(), guard) == [False]
    finally:
        CURRENT_RUN.reset(token)
