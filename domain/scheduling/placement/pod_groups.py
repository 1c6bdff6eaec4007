"""Pods in sets that are interchangeable, so that all later work is on counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.requirements import Ladder, Need, Size
from domain.scheduling.topology.counts import GroupIndex
from domain.scheduling.topology.rules import Group


class Origin(Enum):
    # Pending, or on a node that is leaving.
    WAITING = auto()
    # On a node that a simulation takes away.
    DISPLACED = auto()
    # On a node that a disruption decision holds. It keeps its room elsewhere, and nothing is bought for it.
    HELD = auto()
    # A CapacityBuffer's stand-in, which gets what the real pods leave.
    HEADROOM = auto()


@dataclass(eq=False)
class Demand:
    # From the most demanding to what kube-scheduler insists on.
    needs: tuple[Need, ...]
    origin: Origin
    # Those without a place so far, oldest first.
    pods: list[Pod]
    # The pods' own under a spending cap, and otherwise 0.
    priority: int = 0
    step: int = 0

    @property
    def need(self) -> Need:
        return self.needs[self.step]

    @property
    def can_relax(self) -> bool:
        return self.step + 1 < len(self.needs)

    def take(self, count: int) -> list[Pod]:
        taken = self.pods[:count]
        del self.pods[:count]
        return taken


def group_demands(pods: Iterable[tuple[Pod, Origin]], survey: SchedulingInputs) -> list[Demand]:
    """The pods' demands, largest first."""
    reader, now = survey.reader, survey.cluster.now
    ordered = sorted(pods, key=lambda each: (each[0].metadata.creation_timestamp or now, each[0].key))
    twins: dict[object, Pod] = {}
    models = [twins.setdefault(_sameness(pod), pod) for pod, _ in ordered]
    ladders = [reader.ladder(pod) for pod in twins.values()]
    index = GroupIndex(group for ladder in dict.fromkeys(ladders) for group in ladder.groups)
    traits = {}
    for pod, ladder in zip(twins.values(), ladders, strict=True):
        groups = tuple(dict.fromkeys(index.groups_of(pod) + survey.census.repelled.groups_of(pod)))
        traits[id(pod)] = reader.size(pod), ladder, groups
    sets: dict[tuple[tuple[Size, Ladder, tuple[Group, ...]], Origin, int], list[Pod]] = {}
    capped = bool(survey.spending.caps)
    for (pod, origin), model in zip(ordered, models, strict=True):
        sets.setdefault((traits[id(model)], origin, pod.spec.priority if capped else 0), []).append(pod)
    demands = [
        Demand(tuple(Need(size, step.nodes, step.rules, groups) for step in ladder.steps), origin, members, priority)
        for ((size, ladder, groups), origin, priority), members in sets.items()
    ]
    return sorted(demands, key=_order)


def _sameness(pod: Pod) -> object:
    """Equal for replicas made from one template, which share these objects, unless each has claims of its own."""
    spec, meta = pod.spec, pod.metadata
    if spec.volumes or spec.resource_claims:
        return id(pod)
    return id(spec), id(pod.status), id(meta.labels), id(meta.owner_references), meta.namespace


def groups_in(demands: Sequence[Demand]) -> list[Group]:
    needs = [demand.needs[0] for demand in demands]
    return list(
        dict.fromkeys(group for need in needs for group in (*(rule.group for rule in need.rules), *need.groups))
    )


def _order(demand: Demand) -> tuple[int, int]:
    requests = dict(demand.need.size.requests)
    return -requests.get(CPU, 0), -requests.get(MEMORY, 0)
