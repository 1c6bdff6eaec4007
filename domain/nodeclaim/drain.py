"""One batch of a drain: which pods to evict now, which to delete, and which to wait for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from domain.apis.formatting import counted, some_of, workloads_of
from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY
from domain.pods.protection import do_not_disrupt, is_drained
from domain.pods.requests import pod_requests

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


@dataclass(frozen=True)
class DrainBatch:
    remaining: tuple[Pod, ...] = ()
    evict: tuple[Pod, ...] = ()
    # Pods that would outlast the deadline, with the seconds of grace that they still get.
    delete: tuple[tuple[Pod, int], ...] = ()
    protected: tuple[str, ...] = ()

    def explain(self, refusals: Iterable[tuple[Pod, str]] = ()) -> str:
        """Completes "waiting for ...". Empty once the node is drained."""
        if not self.remaining:
            return ""
        refused: dict[str, list[Pod]] = {}
        for pod, refusal in refusals:
            refused.setdefault(refusal, []).append(pod)
        blockers = [
            *self.protected,
            *(f"{workloads_of(pods)} may not be evicted ({why})" for why, pods in refused.items()),
        ]
        waiting = f"{counted(len(self.remaining), 'pod')} to leave"
        return f"{waiting}: {some_of(blockers, separator='; ')}" if blockers else waiting


def next_batch(pods: Iterable[Pod], *, now: datetime, deadline: datetime | None, stuck_after: timedelta) -> DrainBatch:
    remaining = [pod for pod in pods if is_drained(pod) and not _stuck(pod, now, stuck_after)]
    if not remaining:
        return DrainBatch()
    overdue = [pod for pod in remaining if deadline and _must_go_now(pod, now, deadline)]
    grace = max(1, int((deadline - now).total_seconds())) if deadline else 0
    first_wave = min(map(_wave, remaining))
    due = [pod for pod in remaining if _wave(pod) == first_wave and not pod.deleting and pod not in overdue]
    protections = {pod.key: do_not_disrupt(pod, now) for pod in due}
    return DrainBatch(
        remaining=tuple(remaining),
        # Largest first, while there is most room for them elsewhere.
        evict=tuple(sorted((pod for pod in due if not protections[pod.key]), key=_size, reverse=True)),
        delete=tuple((pod, grace) for pod in overdue),
        protected=tuple(filter(None, protections.values())),
    )


def blocking_volumes(attached: Iterable[str], staying: Iterable[Pod], volume_of: Mapping[str, str]) -> list[str]:
    """The attached volumes that will detach. Those of pods that stay on the node never would."""
    kept = {volume_of.get(f"{pod.namespace}/{claim}") for pod in staying for claim in pod.pvc_names}
    return sorted(volume for volume in attached if volume and volume not in kept)


def _wave(pod: Pod) -> int:
    """Ordinary pods leave first, so that the daemons and critical pods they rely on outlive them."""
    return 2 * (pod.spec.priority_class_name in _CRITICAL_CLASSES) + pod.owned_by("DaemonSet")


def _size(pod: Pod) -> tuple[int, int]:
    requests = pod_requests(pod)
    return requests.get(CPU, 0), requests.get(MEMORY, 0)


def _stuck(pod: Pod, now: datetime, stuck_after: timedelta) -> bool:
    # The deletion timestamp is the end of the pod's grace period. Past it, the kubelet is probably dead.
    gone_by = pod.metadata.deletion_timestamp
    return gone_by is not None and now > gone_by + stuck_after


def _must_go_now(pod: Pod, now: datetime, deadline: datetime) -> bool:
    gone_by = pod.metadata.deletion_timestamp
    if gone_by is not None:
        # One second is the least grace given, so shortening it further would be repeated without end.
        return gone_by > deadline and (pod.metadata.deletion_grace_period_seconds or 0) > 1
    return (deadline - now).total_seconds() < pod.spec.termination_grace_period_seconds
