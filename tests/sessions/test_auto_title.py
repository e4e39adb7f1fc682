import pytest

from tests.support.chat import Chat, Problem, configuration
from tests.support.gateway import Gateway
from tests.support.provider import Gate, HttpError, Usage
from tests.support.waiting import until
from turngate.sessions.titles.title_model import as_title


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    agents = {"default": {"auto_title": True, "system_prompt": "Be kind."}, "plain": {}}
    config = configuration(model_server, tokens_per_day=1000) | {"agents": agents}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture
def titles(provider):
    """The replies to requests for a title, in order. Turns get the default answer."""
    replies = []
    provider.respond = lambda request: replies.pop(0) if is_for_title(request) else None
    return replies


def is_for_title(request):
    return "title" in (request.system or "")


async def start(gateway, provider, owner, **body):
    session = await gateway.create(owner=owner, attributes={"tenant": "acme"}, **body)
    return Chat(gateway, provider, session["id"])


async def billed(gateway, owner):
    """Wait for the ledger's entries for titles."""

    async def entries():
        usage = (await gateway.get(f"/v1/usage?owner={owner}"))["usage"]
        return [entry for entry in usage if entry["turnId"].startswith("title_")]

    return await until(entries)


async def test_a_title_is_written_once_beside_the_turns_and_counts_towards_the_quota(
    gateway, provider, titles
):
    titles.append([gate := Gate(), '"Lost parcel"\nI hope that helps.', Usage(prompt=990, completion=3)])
    chat = await start(gateway, provider, "ann")
    await chat.say("Where is my parcel? " * 1000)
    await gate.reached()
    assert (await chat.say("Hello?"))["stopReason"] == "completed"
    gate.open()

    (entry,) = await billed(gateway, "ann")
    assert (entry["totalTokens"], entry["estimated"], entry["attributes"]) == (993, False, {"tenant": "acme"})
    assert [event["title"] for event in await chat.events("session/updated")] == ["Lost parcel"]
    assert (await chat.get())["title"] == "Lost parcel"
    (request,) = filter(is_for_title, provider.requests)
    assert (len(request.prompt), request.tools, "Be kind" in request.system) == (2000, [], False)
    refused = await gateway.request(
        "POST", chat.path + "/turns", {"input": "More"}, token=await gateway.token("ann")
    )
    assert Problem(refused).kind == "quota"


@pytest.mark.parametrize("title", ["Mine", None])
async def test_a_caller_who_sets_or_clears_the_title_meanwhile_wins(gateway, provider, titles, title):
    titles.append([gate := Gate(), "The model's"])
    chat = await start(gateway, provider, f"bo-{title}")
    await chat.say("Hello")
    await gate.reached()
    await gateway.ok("PATCH", chat.path, {"title": title})
    gate.open()
    await billed(gateway, f"bo-{title}")
    assert (await chat.get())["title"] == title


async def test_deleting_the_session_does_not_make_the_request_free(gateway, provider, titles):
    titles.append([gate := Gate(), "Too late"])
    chat = await start(gateway, provider, "cy")
    await chat.say("Hello")
    await gate.reached()
    await chat.delete()
    gate.open()
    (entry,) = await billed(gateway, "cy")
    assert entry["estimated"] and entry["promptTokens"] > 0


async def test_requests_are_few_and_only_for_untitled_sessions_within_quota(gateway, provider, titles):
    provider.reply("Costly", Usage(prompt=2000, completion=1))
    for owner, body in (("spent", {}), ("di", {"title": "Mine"}), ("di", {"agent": "plain"})):
        await (await start(gateway, provider, owner, **body)).say("Needs none")
    titles += [HttpError(500, "down")] * 3
    chat = await start(gateway, provider, "ed")
    for attempt in (1, 2, 3):
        await chat.say("Hello")
        await until(lambda attempt=attempt: gateway.log.count("auto_title failed") == attempt)
    await chat.say("Once more")
    titles.append("Witness")
    await (await start(gateway, provider, "flo")).say("Last")
    await billed(gateway, "flo")
    assert [request.prompt for request in filter(is_for_title, provider.requests)] == [*["Hello"] * 3, "Last"]
    assert (await chat.get())["title"] is None


@pytest.mark.parametrize(
    ("answer", "title"),
    [
        ("\n## **Lost\tparcel**\n", "Lost parcel"),
        ("a\x00b", "ab"),
        ("x" * 9000, "x" * 80),
        (' "" ', None),
        ("", None),
    ],
)
def test_a_title_is_one_short_plain_line(answer, title):
    assert as_title(answer) == title
