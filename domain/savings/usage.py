"""Pods whose requests understate what they need. Tenon packs by requests, and so would crowd them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field

from domain.apis.meta import NamespacedObject, WireModel
from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY, ResourceList, total
from domain.pods.requests import pod_requests


class ContainerMetrics(WireModel):
    usage: ResourceList = Field(default_factory=dict)


class PodMetrics(NamespacedObject):
    """One pod's entry in the metrics API."""

    containers: tuple[ContainerMetrics, ...] = ()


@dataclass(frozen=True)
class Overuse:
    """What the measured pods of one workload use and request of one resource, in all."""

    pods: Sequence[Pod]
    resource: str
    used: int
    requested: int


def without_requests(pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.reschedulable and {CPU, MEMORY}.isdisjoint(pod_requests(pod))]


def overuses(pods: Sequence[Pod], metrics: Sequence[PodMetrics]) -> Iterator[Overuse]:
    usage = {each.key: total(container.usage for container in each.containers) for each in metrics}
    workloads = defaultdict(list)
    for pod in pods:
        if pod.key in usage and pod.reschedulable:
            owner = pod.controller
            workloads[pod.namespace, (owner or pod).name, owner.kind if owner else ""].append(pod)
    for _, members in sorted(workloads.items()):
        used, requested = total(usage[pod.key] for pod in members), total(map(pod_requests, members))
        for resource in (MEMORY, CPU):
            if used.get(resource, 0) > requested.get(resource, 0):
                yield Overuse(members, resource, used[resource], requested.get(resource, 0))
