"""Both protocols through a node that does not hold the session."""

import pytest

from tests.cluster.nodes import Nodes
from tests.support.gateway import provider_config
from tests.support.postgres import Postgres
from tests.support.provider import Call, Gate


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.mark.parametrize("kind", ["ag-ui", "ai-7"])
async def test_a_turn_is_relayed_and_the_holders_death_is_an_error(new_chat, provider, postgres, tmp_path):
    provider.reply(Call("click"))
    provider.reply("So far", Gate())
    with Nodes(tmp_path, postgres) as nodes:
        holder, other = (nodes.start(**provider_config(provider)) for _ in range(2))
        chat = await new_chat({"name": "click", "approval": True}, gateway=holder)
        chat.gateway = other
        page = await chat.page(click={"output": "ok"})
        await page.send("go")
        deciding = page.decide(True)
        assert (await page.shows(lambda seen: seen.text)).calls == [["click", {}, "ok"]]

        holder.kill()

        seen = await deciding
        assert ("was lost" in seen.error, len(seen.ran)) == (True, 1)
