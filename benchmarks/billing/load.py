"""The load: services that follow the day and meet spikes, and bursts of jobs. Times are seconds."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.workloads import App, generate

HOUR = 3600
DAY = 24 * HOUR
_SERVICES = 4
_KINDS_OF_JOB = 6
_RESCALING = HOUR // 2


@dataclass(frozen=True)
class Scaling:
    at: float
    app: App
    replicas: int


@dataclass(frozen=True)
class Burst:
    at: float
    app: App
    # How long each pod runs once it has a node.
    durations: tuple[float, ...]


def load(seed: int, days: float) -> list[Scaling | Burst]:
    chance, end = random.Random(f"billing {seed}"), int(days * DAY)
    services = [App(f"web{n}", app.size, 0) for n, app in enumerate(generate("services", 200, seed)[:_SERVICES])]
    jobs = [App(f"job{n}", app.size, 0) for n, app in enumerate(generate("jobs", 200, seed)[:_KINDS_OF_JOB])]
    scalings = [each for app in services for each in _scalings(app, end, chance)]
    return sorted([*scalings, *_bursts(jobs, end, chance)], key=lambda each: each.at)


def _scalings(app: App, end: int, chance: random.Random) -> Iterator[Scaling]:
    """Twice as many replicas by day as by night, and about twice a day double that for half an hour."""
    least = chance.randint(2, 6)
    for at in range(0, end, _RESCALING):
        daylight = 1.5 - 0.5 * math.cos(2 * math.pi * (at - 2 * HOUR) / DAY)
        spike = 2 if chance.random() < 2 * _RESCALING / DAY else 1
        yield Scaling(at and at + chance.uniform(0, 600), app, round(least * daylight * spike))


def _bursts(jobs: list[App], end: int, chance: random.Random) -> Iterator[Burst]:
    """Two an hour from 8 to 18 and one in two hours otherwise, of 2 to 30 pods that run for some 10 minutes."""
    at = 0.0
    while (at := at + chance.expovariate(2 / HOUR)) < end:
        if 8 * HOUR <= at % DAY < 18 * HOUR or chance.random() < 0.25:
            usual = min(HOUR, max(120, chance.lognormvariate(math.log(600), 0.7)))
            count = round(2 * 15 ** chance.random())
            yield Burst(at, chance.choice(jobs), tuple(usual * chance.uniform(0.8, 1.2) for _ in range(count)))
