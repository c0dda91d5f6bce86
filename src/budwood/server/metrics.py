"""What Prometheus is told: all tenants together, since the server started."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from budwood import Answer


class Metrics:
    def __init__(self, waiting: Callable[[], int], preemptions: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "budwood_requests", "Requests for an answer.", ["outcome"], registry=registry
        )
        self._tokens = Counter("budwood_tokens", "Tokens of answers.", ["kind"], registry=registry)
        self._first_token = Histogram(
            "budwood_first_token_seconds",
            "From a request's arrival to its first token.",
            buckets=[0.05 * 3**power for power in range(10)],
            registry=registry,
        )
        Gauge("budwood_waiting", "Requests in the queue.", registry=registry).set_function(waiting)
        meaning = "Requests that were set aside for lack of memory, since the model was loaded."
        Gauge("budwood_preemptions_total", meaning, registry=registry).set_function(preemptions)
        self._stored = Gauge("budwood_store_bytes", "The size of all blocks.", registry=registry)

    def count(self, outcome: str) -> None:
        self._requests.labels(outcome).inc()

    def record(self, answer: Answer) -> None:
        usage = answer.usage
        self._first_token.observe(answer.timings.first_token_s)
        self._tokens.labels("grafted").inc(usage.grafted_tokens)
        self._tokens.labels("computed").inc(usage.prompt_tokens - usage.grafted_tokens)
        self._tokens.labels("generated").inc(usage.completion_tokens)

    def exposition(self, stored_bytes: int) -> bytes:
        self._stored.set(stored_bytes)
        return generate_latest(self._registry)
