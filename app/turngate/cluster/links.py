"""Finds a link that has frozen while its node keeps its lease.

A forwarded request may be silent for as long as a turn takes, so silence proves nothing. While one is open,
its node's `/healthz` is probed, and the request is ended after `MAX_MISSED` probes in a row get no answer.
"""

import asyncio
import logging
from collections import Counter

from turngate.cluster.peer_http import PeerHttp
from turngate.cluster.peers import PeerExchange, Peers
from turngate.protocol.errors import Closing

logger = logging.getLogger(__name__)

PROBE_IN_LEASES = 0.4
MAX_MISSED = 3
"""Together the probes take longer than a lease, so a node that is itself frozen is taken over first."""


async def watch_links(peers: Peers, http: PeerHttp, lease: float) -> None:
    interval = lease * PROBE_IN_LEASES
    missed: Counter[PeerExchange] = Counter()
    while True:
        waiting = set(peers.exchanges)
        urls = list({exchange.url for exchange in waiting})
        *silent, _ = await asyncio.gather(
            *(http.is_silent(url, interval) for url in urls), asyncio.sleep(interval)
        )
        frozen = {url for url, is_silent in zip(urls, silent, strict=True) if is_silent}
        missed = Counter({it: missed[it] + 1 for it in waiting & peers.exchanges if it.url in frozen})
        hopeless = [exchange for exchange, count in missed.items() if count == MAX_MISSED]
        for url in {exchange.url for exchange in hopeless}:
            logger.warning(
                "the node at %s has its lease, but does not answer this one: check the network", url
            )
        for exchange in hopeless:
            exchange.abort(Closing.TRY_AGAIN, "the session's node does not answer", final=True)
