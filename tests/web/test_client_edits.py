"""Editing and regenerating with client.js."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_every_tab_shows_a_regenerated_or_edited_turn_in_place(new_tab, provider):
    for answer in ("a0", "a1", "again", "edited"):
        provider.reply(answer)
    tab = await new_tab(remember="edits")
    first = await tab.send("q0")
    await tab.send("q1")
    other = await new_tab(remember="edits")

    await tab.run("await session.regenerate()")
    assert await tab.texts() == ["q0", "a0", "q1", "again"]
    assert provider.requests[-1].texts("assistant") == ["a0"]

    await tab.run(f"await session.edit({first['turnId']!r}, ' ').catch(() => {{}})")
    assert await tab.texts() == ["q0", "a0", "q1", "again"]
    await tab.run(f"await session.edit({first['turnId']!r}, 'other')")
    await other.until("state.messages.map(({text}) => text).join() === 'other,edited'")
    assert provider.requests[-1].texts("user") == ["other"]

    await other.run("await session.truncate(state.messages[0].turnId)")
    await tab.until("state.messages.length === 0")
