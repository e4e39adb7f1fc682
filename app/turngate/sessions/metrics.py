"""Prometheus metrics of one gateway. Every label has a small, fixed set of values."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turngate.pool import Pool
from turngate.pool.workers import State
from turngate.protocol.usage import Usage

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_TIMINGS = {
    "queue": ("turngate_queue_wait_seconds", "How long a turn waited for a process."),
    "first_token": ("turngate_first_token_seconds", "From accepting a turn to its first delta."),
    "tool": ("turngate_tool_seconds", "From a tool request to its answer."),
    "commit": ("turngate_store_lag_seconds", "How long a commit took, retries included."),
}


class _MetricsRegistry(CollectorRegistry):
    """Leaves out the `_created` series. The library's switch for that would affect a host application."""

    def collect(self) -> Iterable[Metric]:
        for family in super().collect():
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            yield family


class ReceiverMetrics(NamedTuple):
    delivered: Counter
    failed: Counter
    dropped: Counter
    queued: Gauge
    oldest: Gauge


class Metrics:
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self.registry = registry = _MetricsRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Pools(pools))
        self._timings = {
            what: Histogram(name, text, buckets=_BUCKETS, registry=registry)
            for what, (name, text) in _TIMINGS.items()
        }
        self._turns = Counter("turngate_turns", "Turns ended.", ["runtime", "stop_reason"], registry=registry)
        self._tokens = Counter("turngate_tokens", "Tokens billed.", ["runtime", "type"], registry=registry)
        self.sessions = Gauge("turngate_sessions", "Sessions in this node's memory.", registry=registry)
        self.sockets = Gauge("turngate_sockets", "Open streams.", ["transport"], registry=registry)
        self.store_up = Gauge("turngate_store_up", "0 while commits or renewals fail.", registry=registry)
        self.peers = Gauge("turngate_peers", "Other live nodes.", registry=registry)
        self.forwarded = Counter(
            "turngate_forwarded", "Requests that another node served.", registry=registry
        )
        self.forwarded_streams = Gauge(
            "turngate_forwarded_streams", "Open streams that another node serves.", registry=registry
        )
        self._webhooks = Counter(
            "turngate_webhooks",
            "Attempts, and webhooks given up.",
            ["receiver", "outcome"],
            registry=registry,
        )
        self._webhook_backlog = [
            Gauge("turngate_webhook_queue", "Webhooks that wait.", ["receiver"], registry=registry),
            Gauge("turngate_webhook_oldest_seconds", "The longest wait.", ["receiver"], registry=registry),
        ]
        # A series that first appears with a value shows no rate.
        for transport in ("websocket", "sse"):
            self.sockets.labels(transport)
        for runtime in pools:
            for stop_reason in ("completed", "interrupted", "error"):
                self._turns.labels(runtime, stop_reason)
            for kind in ("prompt", "completion"):
                self._tokens.labels(runtime, kind)

    def webhook_receiver(self, receiver: str) -> ReceiverMetrics:
        delivered, failed, dropped = (
            self._webhooks.labels(receiver, outcome) for outcome in ("delivered", "failed", "dropped")
        )
        queued, oldest = (gauge.labels(receiver) for gauge in self._webhook_backlog)
        return ReceiverMetrics(delivered, failed, dropped, queued, oldest)

    def observe(self, what: str, seconds: float) -> None:
        self._timings[what].observe(seconds)

    def turn_ended(self, runtime: str, stop_reason: str, usage: Usage) -> None:
        self._turns.labels(runtime, stop_reason).inc()
        self._tokens.labels(runtime, "prompt").inc(usage.prompt_tokens)
        self._tokens.labels(runtime, "completion").inc(usage.completion_tokens)


class _Pools(Collector):
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self._pools = pools

    def collect(self) -> Iterable[Metric]:
        by = ["runtime"]
        processes = GaugeMetricFamily("turngate_pool_processes", "Processes.", labels=[*by, "state"])
        running = GaugeMetricFamily("turngate_pool_turns", "Turns on a process.", labels=by)
        waiting = GaugeMetricFamily("turngate_pool_waiting", "Turns waiting for a process.", labels=by)
        restarts = CounterMetricFamily("turngate_pool_restarts", "Processes that were lost.", labels=by)
        for name, pool in self._pools.items():
            found = pool.processes()
            for state in get_args(State):
                processes.add_metric([name, state], sum(process.state == state for process in found))
            running.add_metric([name], sum(process.turns for process in found))
            waiting.add_metric([name], pool.waiting)
            restarts.add_metric([name], pool.restarts)
        return processes, running, waiting, restarts
