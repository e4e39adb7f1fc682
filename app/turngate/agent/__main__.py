"""`python -m turngate.agent module:name`: serves that agent on standard input and output, in Jan's RPC."""

import argparse
import asyncio
import faulthandler
import gc
import logging
import signal
import sys
from functools import partial

from turngate.agent.adapter import FrameworkAdapter
from turngate.agent.loading import load_agent
from turngate.agent.reporting import report_to_gateway, watch_for_blocking
from turngate.agent.turn import HostedTurn
from turngate.protocol.errors import StartupError
from turngate.runtime.agent.session import RuntimeContext
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.transports.jan.engine import Engine
from turngate.runtime.transports.jan.rpc_server import RpcServer
from turngate.runtime.transports.stdio import hide_standard_streams, standard_streams

logger = logging.getLogger("turngate.agent")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m turngate.agent", description=__doc__)
    parser.add_argument("agent", metavar="MODULE:NAME")
    parser.add_argument("--deps", metavar="MODULE:NAME")
    parser.add_argument("--blocked-after", type=float, default=5, metavar="SECONDS")
    arguments = parser.parse_args()
    sys.argv = sys.argv[:1]  # The agent's module may read arguments of its own.
    hide_standard_streams()
    report_to_gateway()
    gc.disable()  # A framework's imports make many objects, and almost no garbage.
    try:
        # No event loop runs yet, so the module may call `asyncio.run` as it loads.
        adapter = load_agent(arguments.agent, arguments.deps)
    except StartupError as error:
        logger.critical("%s cannot be used: %s", arguments.agent, error)
        return 1
    except BaseException as error:
        logger.critical(
            "%s failed to load: %s: %s", arguments.agent, type(error).__name__, error, exc_info=True
        )
        return 1
    gc.freeze()  # The collector need never scan what has been loaded so far.
    gc.enable()
    asyncio.run(_serve(adapter, arguments.blocked_after))
    faulthandler.unregister(signal.SIGTERM)  # A slow exit is not a fault of the agent's.
    return 0


async def _serve(adapter: FrameworkAdapter, blocked_after: float) -> None:
    capabilities = {
        **dict.fromkeys(("concurrentTurns", "history", "sessionIdentity"), True),
        **dict.fromkeys(("modelChange", "systemPrompt", "subagents"), False),
        "continue": adapter.can_resume,
        "continueAnswers": adapter.can_resume and adapter.can_continue_answers,
        "tools": adapter.takes_tools,
        "liveTools": adapter.takes_tools and adapter.follows_tools,
        "ownToolEdits": adapter.takes_edits,
        "images": adapter.takes_images,
    }
    engine = Engine(partial(HostedTurn, adapter), capabilities)
    watch_for_blocking(asyncio.get_running_loop(), blocked_after)
    with standard_streams(read=True) as output:
        await RpcServer(RuntimeContext(RuntimeConfig()), output, engine).serve()


if __name__ == "__main__":
    sys.exit(main())
