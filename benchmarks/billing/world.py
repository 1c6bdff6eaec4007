"""The machines, kube-scheduler and Linode's bill, which are the same whoever decides."""

import itertools
import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from benchmarks.billing.load import HOUR, Burst, Scaling
from benchmarks.workloads import Amounts, App, Machine
from domain.apis.decision import Reason

TICK = 10
CONSOLIDATE_AFTER = 10
_VALIDATION = 20
_JOIN = (150, 210)
# From the evictions until the machine is deleted.
_DELETION = {"Empty": 10, "Underutilized": 40}


@dataclass(eq=False)
class Task:
    """A pod. One with a duration is a job's, and may not be disrupted."""

    name: str
    app: App
    waiting_since: float
    duration: float | None = None
    ends_at: float = math.inf
    host: "Host | None" = None
    planned: "Host | None" = None


@dataclass(eq=False)
class Host:
    name: str
    machine: Machine
    bought_at: float = 0
    ready_at: float = math.inf
    ready: bool = False
    changed_at: float = 0
    tasks: list[Task] = field(default_factory=list)
    move: "Move | None" = None

    @property
    def stage(self) -> str:
        """Empty unless a move means to remove it."""
        return self.move.stage if self.move and self in self.move.old else ""

    @property
    def closed(self) -> bool:
        return self.stage in ("replacing", "leaving")

    @property
    def free(self) -> Amounts:
        cpu, memory, pods = (
            room - sum(t.app.size[at] for t in self.tasks) for at, room in enumerate(self.machine.room)
        )
        return cpu, memory, pods

    def fits(self, task: Task) -> bool:
        return self.ready and not self.closed and all(map(int.__le__, task.app.size, self.free))


@dataclass(eq=False)
class Move:
    reason: Reason
    old: list[Host]
    new: list[Host] = field(default_factory=list)
    places: dict[Task, Host] = field(default_factory=dict)
    stage: str = "validating"
    due: float = 0


class Autoscaler(Protocol):
    def provision(self, world: "World") -> None:
        """Buys hosts, and says where the waiting tasks are planned."""

    def disrupt(self, world: "World") -> Move | None: ...


class World:
    def __init__(self, autoscaler: Autoscaler, seed: int) -> None:
        self.now = 0
        self.hosts: list[Host] = []
        self.pending: list[Task] = []
        self.moves: list[Move] = []
        # Goes up with every change.
        self.version = 0
        self.dollars = self.waited = 0.0
        self.pods = self.evictions = self.machines = 0
        self._autoscaler = autoscaler
        self._chance = random.Random(seed)
        self._serials = itertools.count()

    def run(self, events: Sequence[Scaling | Burst], end: int) -> None:
        coming, provisioned = deque(events), -1
        for self.now in range(0, end, TICK):
            while coming and coming[0].at <= self.now:
                self._apply(coming.popleft())
            self._pass_time()
            for move in list(self.moves):
                self._advance(move)
            if provisioned != self.version:
                self._bind()
                if self.pending:
                    self._autoscaler.provision(self)
                provisioned = self.version
            if all(each.stage != "validating" for each in self.moves) and (found := self._autoscaler.disrupt(self)):
                self._begin(found)
        self.waited += sum(self.now - task.waiting_since for task in self.pending)
        for host in list(self.hosts):
            self._delete(host)

    def host(self, machine: Machine) -> Host:
        return Host(f"node-{next(self._serials):05}", machine)

    def buy(self, host: Host) -> None:
        host.bought_at, host.ready_at = self.now, self.now + self._chance.uniform(*_JOIN)
        self.hosts.append(host)
        self.machines += 1
        self.version += 1

    def _delete(self, host: Host) -> None:
        self.dollars += host.machine.price * math.ceil((self.now - host.bought_at) / HOUR)
        self.hosts.remove(host)

    def _apply(self, event: Scaling | Burst) -> None:
        durations: Sequence[float | None]
        if isinstance(event, Burst):
            durations = event.durations
        else:
            every = (*self.pending, *(task for host in self.hosts for task in host.tasks))
            # A ReplicaSet gives up its pending pods first, and then its newest.
            own = sorted((t for t in every if t.app == event.app), key=lambda t: (t.host is None, t.waiting_since))
            for task in own[event.replicas :]:
                self._remove(task)
            durations = [None] * (event.replicas - len(own))
        for duration in durations:
            self.pending.append(Task(f"{event.app.name}-{next(self._serials)}", event.app, self.now, duration))
            self.pods += 1
            self.version += 1

    def _remove(self, task: Task) -> None:
        if task.host:
            task.host.tasks.remove(task)
            task.host.changed_at, task.host = self.now, None
        else:
            self.pending.remove(task)
            self.waited += self.now - task.waiting_since
        self.version += 1

    def _pass_time(self) -> None:
        for host in self.hosts:
            if not host.ready and host.ready_at <= self.now:
                host.ready, host.changed_at = True, self.now
                self.version += 1
            for task in [each for each in host.tasks if each.ends_at <= self.now]:
                self._remove(task)

    def _bind(self) -> None:
        """Pods land as planned where they can, under every autoscaler. The rest go to the emptiest node."""
        for task in list(self.pending):
            if task.planned in self.hosts and task.planned and task.planned.fits(task):
                self._land(task, task.planned)
        for task in list(self.pending):
            if fitting := [host for host in self.hosts if host.fits(task)]:
                self._land(task, max(fitting, key=lambda host: _emptiness(host, task)))

    def _land(self, task: Task, host: Host) -> None:
        self._remove(task)
        task.host, task.planned, task.ends_at = host, None, self.now + (task.duration or math.inf)
        host.tasks.append(task)
        host.changed_at = self.now

    def _begin(self, move: Move) -> None:
        move.due = self.now + _VALIDATION
        for host in (*move.old, *move.new):
            host.move = move
        self.moves.append(move)
        self.version += 1

    def _advance(self, move: Move) -> None:
        if move.due > self.now:
            return
        if move.stage == "validating":
            counted_on = {task.planned for task in self.pending}
            if any(host in counted_on or not move.places.keys() >= set(host.tasks) for host in move.old):
                self._end(move)
                return
            for host in move.new:
                self.buy(host)
            move.stage, move.due = "replacing", max((host.ready_at for host in move.new), default=self.now)
        elif move.stage == "replacing":
            for task in [task for host in move.old for task in host.tasks]:
                self._remove(task)
                task.waiting_since, task.planned = self.now, move.places[task]
                self.pending.append(task)
                self.evictions += 1
            move.stage, move.due = "leaving", self.now + _DELETION[move.reason]
        else:
            for host in move.old:
                self._delete(host)
            self._end(move)
        self.version += 1

    def _end(self, move: Move) -> None:
        for host in (*move.old, *move.new):
            host.move = None
        self.moves.remove(move)
        self.version += 1


def _emptiness(host: Host, task: Task) -> float:
    return sum((host.free[at] - task.app.size[at]) / host.machine.room[at] for at in (0, 1))
