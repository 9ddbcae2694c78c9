"""The server's figures, for Prometheus."""

import time
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dempt_jax.server.web import Server

_SECONDS = 0.01, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 300, 1800


class Metrics(Collector):
    """Counts requests, and reads the rest from the server when it is asked."""

    def __init__(self, server: Server) -> None:
        self._server, self.registry = server, prometheus.CollectorRegistry()
        self.requests = prometheus.Histogram(
            "dempt_request_seconds",
            "The time that requests took",
            ["route", "status"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        prometheus.ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        service, drafts = self._server.service, self._server.review.drafts
        shared = service.shared
        counters = {
            "sentences": ("Sentences translated for requests", service.sentences),
            "characters": ("Their characters", service.characters),
            "compilations": ("Programs that JAX compiled or loaded", shared.backend.compilations),
        }
        gauges = {
            "warm": ("Whether the server has warmed up", service.warm.is_set()),
            "jobs": ("Requests that are being translated", len(service.jobs)),
            "review_jobs": ("Documents for review that are being translated", len(drafts.jobs)),
            "running_sentences": ("Sentences in the search", shared.running),
            "waiting_sentences": ("Sentences that wait for it", shared.waiting),
        }
        yield from (CounterMetricFamily(f"dempt_{k}", *own) for k, own in counters.items())
        yield from (GaugeMetricFamily(f"dempt_{k}", *own) for k, own in gauges.items())


class Timing:
    """ASGI middleware that times each request, under its route's pattern."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).observe(time.perf_counter() - started)
