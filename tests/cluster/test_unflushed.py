"""PostgreSQL loses what it had not flushed, as in a power cut, on a server that defaults to not waiting."""

import os
import signal
from contextlib import suppress

from tests.cluster.nodes import Nodes, answer_path, waiting_turn
from tests.support.chat import params_of
from tests.support.postgres import Postgres
from tests.support.waiting import until


async def test_an_acknowledged_claim_answer_and_turn_outlast_what_was_not_flushed(tmp_path):
    with Postgres() as postgres, Nodes(tmp_path, postgres) as nodes:
        nodes.sql("CREATE TABLE public.unflushed (n int)")
        nodes.sql(f"ALTER DATABASE {nodes.database_url.rpartition('/')[2]} SET synchronous_commit = off")
        node = nodes.start({"lease": 30, "claim_grace": 600})
        claimed, answered = await waiting_turn(node), await waiting_turn(node)
        idle = (await node.create())["id"]
        nodes.sql("CHECKPOINT")

        # Only this process flushes a commit that did not wait. When it dies, the server crashes and recovers.
        writer = int(nodes.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"))

        def is_stopped_with_no_lock():
            os.kill(writer, signal.SIGCONT)
            doing = f"SELECT wait_event FROM pg_stat_activity WHERE pid = {writer}"
            nodes.sql(doing)  # It gets time to go on.
            os.kill(writer, signal.SIGSTOP)
            return nodes.sql(doing) == "WalWriterMain"

        try:
            await until(is_stopped_with_no_lock)
            await node.ok("POST", answer_path(*claimed) + "/claim", {"claimKey": "first"})
            await node.ok("POST", answer_path(*answered), {"content": "clicked"})
            turn_id = (await node.turn(idle, "hello", wait=False))["turnId"]
            node.kill()
            clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
            await until(lambda: nodes.sql(clients) == "1")
            nodes.sql("INSERT INTO public.unflushed VALUES (1)")
        finally:
            os.kill(writer, signal.SIGKILL)

        def has_lost_the_insert():
            with suppress(AssertionError):  # The server is still recovering.
                return nodes.sql("SELECT count(*) FROM public.unflushed") == "0"

        await until(has_lost_the_insert)
        node.start()
        second = await node.request("POST", answer_path(*claimed) + "/claim", {"claimKey": "second"})
        resolved = params_of(await node.events(answered[0]), "request/resolved")
        accepted = params_of(await node.events(idle), "turn/accepted")
        assert (
            second.is_error and second.json()["kind"],
            [each["answer"]["content"] for each in resolved],
            [each["turnId"] for each in accepted],
        ) == ("claimed", ["clicked"], [turn_id])
