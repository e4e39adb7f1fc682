"""Finding sessions by their words and by filters."""

import pytest

from tests.support.gateway import KEY
from tests.support.refusals import refused
from tests.support.waiting import until
from turngate.client import Client
from turngate.sessions.search.terms import message_terms, query_terms


@pytest.mark.parametrize(
    ("text", "found_by", "not_by"),
    [
        (
            "Refund order #1042, please.",
            ["REFUND", "1042 order", '"refund"', "\uff52efund"],
            ["ref", "order 7"],
        ),
        ("Die Straße, das Cafe\u0301, İstanbul", ["STRASSE", "café", "cafe", "istanbul"], ["stra"]),
        ("Привет, ΟΔΥΣΣΕΎΣ", ["ПРИВЕТ", "οδυσσευς"], ["пока"]),
        ("我想申请退款iPhone15", ["退款", "申请退款", "款", "iphone15"], ["款退", "退货"]),
        ("東京でラーメンを食べた", ["東京", "ﾗｰﾒﾝ"], ["京都"]),
        ("환불을 원합니다", ["환불"], ["불환"]),
        ("ฉันต้องการคืนเงิน", ["คืนเงิน"], ["สวัสดี"]),
        ("मुझे किताब चाहिए", ["किताब"], ["कातिब"]),
        ("مَرْحَبًا שָׁלוֹם", ["مرحبا", "שלום"], ["سلام"]),
        ("done👍🏽 soft\u00adware snake_case", ["👍", "software", "snake", "done"], ["👎"]),
    ],
    ids=range(10),
)
def test_words_match_in_any_letter_case_and_script(text, found_by, not_by):
    terms = set(message_terms(text))
    assert [
        query for query in (*found_by, *not_by) if terms.issuperset(query_terms(query) or "?")
    ] == found_by


async def found(gateway, token=KEY, **query):
    return [each["id"] for each in (await gateway.get("/v1/sessions", params=query, token=token))["sessions"]]


async def finds(gateway, expected, token=KEY, **query):
    """A search waits only so long for the index, which a loaded machine may not meet."""

    async def same():
        return await found(gateway, token, **query) == expected

    await until(same)


async def test_a_search_follows_the_conversation_and_shows_callers_only_their_own(gateway):
    ann, bob = await gateway.token("ann"), await gateway.token("bob")
    first = (await gateway.create(token=ann, title="Quarterly invoices"))["id"]
    await gateway.turn(first, "  My\n zeppelin is late " + "x" * 500)
    second_turn = (await gateway.turn(first, "我想申请退款"))["turnId"]
    bobs = (await gateway.create(token=bob))["id"]
    await gateway.turn(bobs, "Another ZEPPELIN")
    await gateway.turn((await gateway.create(token=ann, ephemeral=True))["id"], "zeppelin")

    await finds(gateway, [bobs, first], q="Zeppelin")
    await finds(gateway, [first], ann, q="zeppelin")
    await finds(gateway, [first], q="退款 zeppelin invoi")
    for query in ("invoices another", "?!", "zeppelin' OR 1=1 -- \0 *"):
        assert await found(gateway, q=query) == []
    assert await found(gateway, bob, q="退款") == []
    page = await gateway.get("/v1/sessions?q=zeppelin&limit=1")
    assert await found(gateway, q="zeppelin", cursor=page["nextCursor"]) == [first]

    fork = await gateway.ok("POST", f"/v1/sessions/{first}/fork")
    preview = ("My zeppelin is late " + "x" * 500)[:120]
    assert fork["preview"] == (await gateway.get(f"/v1/sessions/{first}"))["preview"] == preview
    await finds(gateway, [fork["id"], first], q="退款")
    await gateway.ok("POST", f"/v1/sessions/{first}/truncate", {"beforeTurnId": second_turn})
    await finds(gateway, [fork["id"]], q="退款")
    await finds(gateway, [first, fork["id"]], ann, q="zeppelin")

    await gateway.ok("DELETE", f"/v1/sessions/{fork['id']}")
    await gateway.ok("PATCH", f"/v1/sessions/{first}", {"title": "Airships"})
    await gateway.ok("POST", f"/v1/sessions/{first}/reset")
    await gateway.turn(first, "Fresh start")
    await finds(gateway, [first], q="airship fresh")
    await finds(gateway, [bobs], q="zeppelin")
    assert await found(gateway, q="quarterly") == []
    assert (await gateway.get(f"/v1/sessions/{first}"))["preview"] == "Fresh start"


async def test_an_input_that_was_cancelled_or_replaced_is_forgotten(gateway):
    session = (await gateway.create(tools=[{"name": "click"}]))["id"]
    turns = f"/v1/sessions/{session}/turns"
    await gateway.turn(session, "Marmots")
    waiting = await gateway.ok("POST", turns, {"input": '/call click {"on": "wombats"}'})
    await gateway.pending(session)
    await finds(gateway, [session], q="wombats")
    await gateway.turn(session, "Lemurs", replaceTurnId=waiting["turnId"])
    await finds(gateway, [session], q="marmots lemurs")
    await finds(gateway, [], q="wombats")


async def test_a_conversation_that_a_session_was_created_with_is_found(gateway):
    messages = [{"role": "user", "content": "Hi there"}, {"role": "assistant", "content": "Gondolas ahead"}]
    session = await gateway.create(messages=messages)
    assert session["preview"] == "Hi there"
    await finds(gateway, [session["id"]], q="gondolas")


async def test_filters_combine_and_a_page_is_filled_past_sessions_of_another_status(gateway):
    async with Client(gateway.url, KEY) as client:

        async def listed(**filters):
            return [each.id async for each in client.sessions(owner="cy", page_size=1, **filters)]

        rated = await client.create_session(owner="cy", attributes={"tenant": "acme"})
        turn_id = (await rated.ask("hello")).turn_id
        await rated.rate(turn_id, "down")
        waiting = []
        for _ in range(3):
            session = await client.create_session(
                owner="cy", tools=[{"name": "go"}], metadata={"tenant": "acme"}
            )
            await session.start_turn('/call go {"walrus": 1}')
            await gateway.pending(session.id)
            waiting.insert(0, session.id)

        assert await listed(status="waiting") == waiting
        assert await listed(status="running") == []
        assert await listed(status="idle") == await listed(attributes={"tenant": "acme"}) == [rated.id]
        await finds(gateway, waiting, q="walrus", status="waiting")
        await finds(gateway, [rated.id], q="hello", rating="down", **{"attributes.tenant": "acme"})
        await rated.rate(turn_id, "up")
        assert (await listed(rating="down"), await listed(rating="up")) == ([], [rated.id])
    for query, cause in (
        ("status=busy", "status"),
        ("attribute.a=b", "attributes.KEY"),
        ("q=" + "x" * 257, "q"),
    ):
        refused(await gateway.request("GET", f"/v1/sessions?{query}"), 422, "invalid_request", cause)
