"""A summary with quantiles, which Karpenter's dashboards select and Prometheus' Python client does not have."""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client import Metric
from prometheus_client.registry import Collector

_QUANTILES = ("0", "0.5", "0.9", "0.99", "1")
# As in Go's client.
_WINDOW_SECONDS = 600
_MOST_KEPT = 2000


@dataclass
class _Observed:
    count: int = 0
    total: float = 0
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT))


class Summary(Collector):
    def __init__(self, name: str, meaning: str) -> None:
        self._name, self._meaning = name, meaning
        self._observed: dict[tuple[tuple[str, str], ...], _Observed] = {}

    def observe(self, value: float, **labels: str) -> None:
        observed = self._observed.setdefault(tuple(labels.items()), _Observed())
        observed.count += 1
        observed.total += value
        observed.recent.append((time.monotonic(), value))

    def collect(self) -> Iterator[Metric]:
        metric, since = Metric(self._name, self._meaning, "summary"), time.monotonic() - _WINDOW_SECONDS
        # Copies, since this runs in a thread.
        for labels, observed in self._observed.copy().items():
            values = sorted(value for at, value in observed.recent.copy() if at > since)
            for quantile in _QUANTILES:
                rank = max(0, math.ceil(float(quantile) * len(values)) - 1)
                metric.add_sample(self._name, dict(labels, quantile=quantile), values[rank] if values else math.nan)
            metric.add_sample(f"{self._name}_sum", dict(labels), observed.total)
            metric.add_sample(f"{self._name}_count", dict(labels), observed.count)
        yield metric
