"""A changed prompt reaches a session that is already loaded in a process, on every runtime."""

from tests.drivers.end_to_end.subject import recap_of


async def test_a_new_date_costs_no_history_and_a_new_prompt_is_used(subject, gateway, provider):
    (gateway.folder / "date").write_text("2031-04-09")
    if await subject.lacks("systemPrompt", agent="dated"):
        return
    session_id = await subject.create(agent="dated")
    await subject.say(session_id, "one")
    assert "Today is 2031-04-09." in provider.requests[-1].system

    (gateway.folder / "date").write_text("2031-04-10")
    await subject.say(session_id, "two")
    request, restorable = provider.requests[-1], subject.can("history") or subject.can("resume")
    assert "2031-04-10" in (request.system if restorable else request.prompt)
    assert request.texts("user")[0] == "one"
    assert "recap" not in await subject.restorations(session_id)

    await gateway.ok("PATCH", f"/v1/sessions/{session_id}", {"systemPrompt": "Be brief."})
    await subject.say(session_id, "three")
    request = provider.requests[-1]
    assert ("Be brief." in request.system, "Today is" in request.system) == (True, False)
    assert request.texts("user")[0] == "one" if restorable else "user: one" in recap_of(request)
