"""A model of Karpenter's rules for buying and consolidating, on bare numbers. It is not Karpenter itself."""

import math
from collections.abc import Iterable, Sequence

from benchmarks.billing.world import Host, Move, Task, World
from benchmarks.first_fit import PackedNode
from benchmarks.workloads import Machine


class KarpenterRules:
    def __init__(self, machines: list[Machine], consolidate_after: int) -> None:
        self._machines = machines
        self._consolidate_after = consolidate_after
        self._searched: object = None

    def provision(self, world: World) -> None:
        places, new = self._schedule(world, world.pending)
        for host in new:
            world.buy(host)
        for task in world.pending:
            task.planned = places[task]

    def disrupt(self, world: World) -> Move | None:
        """Empty nodes, then the longest run of candidates that one cheaper node can replace, then single nodes."""
        settled = [host for host in world.hosts if self._is_settled(host, world)]
        if self._searched == (situation := (world.version, settled)):
            return None
        self._searched = situation
        budget = math.ceil(sum(host.ready for host in world.hosts) / 10) - sum(bool(h.stage) for h in world.hosts)
        if budget <= 0:
            return None
        nominated = {task.planned for task in world.pending}.union(*(move.places.values() for move in world.moves))
        candidates = [
            host
            for host in settled
            if not host.move and host not in nominated and not any(task.duration for task in host.tasks)
        ]
        candidates.sort(key=lambda host: -host.machine.price / (1 + len(host.tasks)))
        if empty := [host for host in candidates if not host.tasks]:
            return Move("Empty", empty[:budget])
        singles = (self._consolidate(world, [host]) for host in candidates)
        return self._longest_prefix(world, candidates[:budget]) or next(filter(None, singles), None)

    def _is_settled(self, host: Host, world: World) -> bool:
        return host.ready and world.now - host.changed_at >= self._consolidate_after

    def _longest_prefix(self, world: World, candidates: list[Host]) -> Move | None:
        best, least, most = None, 2, len(candidates)
        while least <= most:
            middle = (least + most) // 2
            move = self._consolidate(world, candidates[:middle])
            if move and all(new.machine != old.machine for new in move.new for old in move.old):
                best, least = move, middle + 1
            else:
                most = middle - 1
        return best

    def _consolidate(self, world: World, old: list[Host]) -> Move | None:
        moving = [task for host in old for task in host.tasks]
        places, new = self._schedule(world, [*world.pending, *moving], old)
        if len(new) > 1 or sum(host.machine.price for host in new) >= sum(host.machine.price for host in old):
            return None
        if any(not places[task].ready and places[task] not in new for task in moving):
            return None
        return Move("Underutilized", old, new, {task: places[task] for task in moving})

    def _schedule(
        self, world: World, tasks: Iterable[Task], without: Sequence[Host] = ()
    ) -> tuple[dict[Task, Host], list[Host]]:
        """Largest first: onto the first node with room, or else as in `first_fit`."""
        staying = [host for host in world.hosts if not host.closed and host not in without]
        free = {host: list(host.free) for host in sorted(staying, key=lambda host: not host.ready)}
        leaving = [task for host in world.hosts if host.closed for task in host.tasks]
        places: dict[Task, Host] = {}
        packed: list[tuple[PackedNode, Host]] = []
        for task in sorted([*tasks, *leaving], key=lambda each: each.app.size, reverse=True):
            barred = task.host in without
            roomy = (host for host, room in free.items() if all(map(int.__le__, task.app.size, room)))
            if host := next((h for h in roomy if not (barred and h.ready) or self._is_settled(h, world)), None):
                free[host] = [room - size for room, size in zip(free[host], task.app.size, strict=True)]
                places[task] = host
                continue
            packed.sort(key=lambda each: each[0].used[2])
            if (taker := next((each for each in packed if each[0].take(task.app)), None)) is None:
                packed.append(taker := (PackedNode((0, 0, 0), self._machines, []), world.host(self._machines[0])))
                taker[0].take(task.app)
            places[task] = taker[1]
            taker[1].machine = taker[0].machine
        return places, [host for _, host in packed]
