"""The requests that a VerticalPodAutoscaler will give a pod when it is made again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from domain.apis.autoscaling import ContainerPolicy, CpuBoost, PodOwner, VerticalPodAutoscaler
from domain.apis.meta import NamespacedObject
from domain.apis.pod import Container, ContainerStatus, Pod
from domain.apis.quantity import CPU, Resources

_NOT_CREATED_YET = datetime.max.replace(tzinfo=UTC)


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str


class Prediction(NamedTuple):
    source: VerticalPodAutoscaler
    # By container.
    requests: Mapping[str, Resources]


@dataclass(frozen=True)
class Predictions:
    """The autoscalers' predictions, worked out on first use, since most snapshots move no pod."""

    autoscalers: Sequence[VerticalPodAutoscaler] = ()
    owners: Sequence[PodOwner] = ()

    @cached_property
    def by_workload(self) -> Mapping[Workload, Prediction]:
        found: dict[Workload, Prediction] = {}
        for vpa in sorted(self.autoscalers, key=lambda v: (v.metadata.creation_timestamp or _NOT_CREATED_YET, v.name)):
            if requests := predicted_requests(vpa):
                target = Workload(vpa.namespace, vpa.spec.target_ref.kind, vpa.spec.target_ref.name)
                found.setdefault(target, Prediction(vpa, requests))
        return found

    @property
    def fingerprint(self) -> int:
        return hash(repr(sorted((workload, each.requests) for workload, each in self.by_workload.items())))

    def in_use(self, pods: Iterable[Pod], daemon_sets: Iterable[NamespacedObject]) -> dict[Workload, Prediction]:
        """Returns the predictions whose target workload exists."""
        if not self.by_workload:
            return {}
        seen = {
            *map(self._workload_of, pods),
            *self._tops.values(),
            *(Workload(each.namespace, "DaemonSet", each.name) for each in daemon_sets),
        }
        return {workload: each for workload, each in self.by_workload.items() if workload in seen}

    def recreated(self, pod: Pod, workload: Workload | None = None) -> Pod:
        """The pod with the requests that its successor will have. The same object if nothing predicts them."""
        workload = (workload or self._workload_of(pod)) if self.by_workload else None
        prediction = self.by_workload.get(workload) if workload else None
        return _with_requests(pod, prediction.requests) if prediction else pod

    def _workload_of(self, pod: Pod) -> Workload | None:
        direct = _controller_of(pod)
        if direct is None or direct in self._tops:
            return direct and self._tops[direct]
        # A dump may lack its ReplicaSets. A Deployment names each after itself and the template's hash.
        deployment = direct.name.removesuffix(f"-{pod.labels.get('pod-template-hash')}")
        if direct.kind == "ReplicaSet" and deployment != direct.name:
            return Workload(pod.namespace, "Deployment", deployment)
        return direct

    @cached_property
    def _tops(self) -> Mapping[Workload, Workload]:
        named = ((Workload(each.namespace, each.kind, each.name), each) for each in self.owners)
        return {itself: _controller_of(each) or itself for itself, each in named}


def predicted_requests(vpa: VerticalPodAutoscaler) -> dict[str, Resources]:
    if vpa.spec.update_policy.update_mode == "Off":
        return {}
    policies = {policy.container_name: policy for policy in reversed(vpa.spec.resource_policy.container_policies)}
    predicted: dict[str, Resources] = {}
    for recommended in vpa.status.recommendation.container_recommendations:
        policy = policies.get(recommended.container_name) or policies.get("*") or ContainerPolicy()
        requests = {
            name: _clamped(name, amount, policy)
            for name, amount in recommended.target.items()
            if name in policy.controlled_resources
        }
        if CPU in requests:
            requests[CPU] = _boosted(requests[CPU], (policy.startup_boost or vpa.spec.startup_boost).cpu)
        if requests and policy.mode != "Off":
            predicted[recommended.container_name] = requests
    return predicted


def _clamped(resource: str, amount: int, policy: ContainerPolicy) -> int:
    amount = max(amount, policy.min_allowed.get(resource, 0))
    # To VPA, a maximum of 0 is no maximum.
    return min(amount, policy.max_allowed.get(resource) or amount)


def _boosted(millicores: int, boost: CpuBoost) -> int:
    if boost.type == "Factor":
        return millicores * max(boost.factor, 1)
    return millicores + boost.quantity if boost.type == "Quantity" else millicores


def _controller_of(owned: NamespacedObject) -> Workload | None:
    owner = next((each for each in owned.metadata.owner_references if each.controller), None)
    return Workload(owned.namespace, owner.kind, owner.name) if owner else None


def _with_requests(pod: Pod, predicted: Mapping[str, Resources]) -> Pod:
    def resized(container: Container) -> Container:
        requests = {**container.resources.requests, **predicted.get(container.name, {})}
        return container.model_copy(update={"resources": container.resources.model_copy(update={"requests": requests})})

    def unpredicted(statuses: Iterable[ContainerStatus]) -> tuple[ContainerStatus, ...]:
        # What a container holds during a resize does not pass to its successor.
        return tuple(each for each in statuses if each.name not in predicted)

    spec = {name: tuple(map(resized, getattr(pod.spec, name))) for name in ("containers", "init_containers")}
    status = {
        name: unpredicted(getattr(pod.status, name)) for name in ("container_statuses", "init_container_statuses")
    }
    return pod.model_copy(
        update={"spec": pod.spec.model_copy(update=spec), "status": pod.status.model_copy(update=status)}
    )
