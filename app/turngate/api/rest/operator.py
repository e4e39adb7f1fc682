"""What a back end uses: server-tool requests, metrics, and the runtimes on offer."""

import msgspec
from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from turngate.access.policy import Action, may_use
from turngate.api.rest.common import Authorized
from turngate.api.routing import Router
from turngate.api.streaming import sse
from turngate.protocol import views

router = Router("Operation")

_PLAIN_TEXT = {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}


@router.route("GET", "/v1/runtimes", Action.DISCOVER)
async def list_runtimes(context: Authorized) -> views.Runtimes:
    """The runtimes, models and presets that this caller may use."""
    resources, settings = context.gateway.resources, context.gateway.settings
    usable = {name: config for name, config in settings.runtimes.items() if may_use(context.caller, config)}
    runtimes = []
    for name, config in usable.items():
        pool, processes = resources.pools[name], None
        if context.caller.operator:
            processes = pool.processes()
        capabilities = msgspec.to_builtins(pool.capabilities or {})
        own = resources.catalog.own_models.get(name)
        models = [own] if own else list(resources.catalog.listed)
        runtimes.append(views.Runtime(name, config.kind, models, capabilities, processes))
    default = settings.default_runtime
    agents = [
        views.Agent(name) for name, agent in settings.agents.items() if (agent.runtime or default) in usable
    ]
    return views.Runtimes(runtimes, agents, resources.catalog.default_model)


@router.route("GET", "/v1/requests", Action.OPERATE, responses=sse.documented("ServerRequest"))
async def stream_server_requests(context: Authorized) -> Response:
    """Every open server-tool request and then each new one, with its `sessionId` and `owner`."""
    gateway = context.gateway
    gateway.resources.check_open(needs_room=False)
    events = gateway.server_requests.events()
    if gateway.cluster and not context.from_node:
        events = gateway.cluster.client.with_other_nodes_requests(events)
    return sse.EventStream(context, events)


@router.route("GET", "/metrics", Action.OPERATE, responses=_PLAIN_TEXT)
async def get_metrics(context: Authorized) -> Response:
    """This node's metrics, in Prometheus's text format."""
    return Response(
        generate_latest(context.gateway.resources.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )
