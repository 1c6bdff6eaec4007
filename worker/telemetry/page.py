"""Series that are worked out for one scrape and then forgotten, so that none can be stale.

Written as text here, not through Prometheus' client, which would escape a node's twenty labels afresh for each of
its thirty series.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

from domain.apis.quantity import CPU, Resources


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
