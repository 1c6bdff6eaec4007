"""Series that are worked out for one scrape and then forgotten, so that none can be stale.

Written as text here, not through Prometheus' client, which would escape a node's twenty labels afresh for each of
its thirty series.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from prometheus_client import Metric
from prometheus_client.registry import Collector, CollectorRegistry

from domain.apis.quantity import CPU, Resources

_QUANTILES = ("0", "0.5", "0.9", "0.99", "1")
# As in Go's client.
_WINDOW_SECONDS = 600
_MOST_KEPT = 2000


class Series(Protocol):
    def __call__(self, value: float, shared: str = "", /, **labels: str) -> None:
        """`shared` is what `label_text` made of labels that many series have."""


class Page:
    def __init__(self) -> None:
        self._families: dict[str, list[str]] = {}

    def family(self, name: str, meaning: str, kind: str = "gauge") -> Series:
        lines = self._families.setdefault(name, [f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"])

        def add(value: float, shared: str = "", /, **labels: str) -> None:
            text = ",".join(filter(None, (shared, label_text(labels))))
            lines.append(f"{name}{{{text}}} {float(value)}\n" if text else f"{name} {float(value)}\n")

        return add

    def by_resource(self, name: str, meaning: str) -> Callable[[Resources, str], None]:
        series = self.family(name, meaning)

        def add(resources: Resources, shared: str) -> None:
            for resource, amount in resources.items():
                series(amount / 1000 if resource == CPU else amount, shared, resource_type=as_label(resource))

        return add

    def text(self) -> str:
        return "".join(line for lines in self._families.values() for line in lines)


def label_text(labels: Mapping[str, str]) -> str:
    return ",".join(f'{name}="{_escaped(value)}"' for name, value in labels.items())


def as_label(name: str) -> str:
    return name.lower().replace("-", "_")


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


@dataclass
class _Observed:
    count: int = 0
    total: float = 0
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT))


class Summary(Collector):
    def __init__(self, name: str, meaning: str, registry: CollectorRegistry) -> None:
        self._name, self._meaning = name, meaning
        self._observed: dict[tuple[tuple[str, str], ...], _Observed] = {}
        registry.register(self)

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
