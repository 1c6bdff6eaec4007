"""One batch of a drain: whether a pause stops it, which pods to evict or delete now, and which to wait for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto

from domain.apis import names
from domain.apis.core import Node
from domain.apis.formatting import counted, some_of, workloads_of
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY
from domain.apis.taints import closing_patch
from domain.nodeclaim.actions import Wait, WaitReason
from domain.pods.affinity import without_early_followers
from domain.pods.protection import do_not_disrupt, is_drained
from domain.pods.requests import pod_requests
from domain.state.timing import Timing

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


AWAITING_RESUME = "a pause to end"


class DrainKind(Enum):
    # A pause stops it.
    VOLUNTARY = auto()
    # Of a machine that Tenon does not want. A pause stops it only while workloads run there.
    SURPLUS = auto()
    # Of a machine that no claim names. It never evicts a workload.
    ORPHAN = auto()
    FORCED = auto()


@dataclass(frozen=True)
class Drain:
    """A request to take the pods off one node."""

    node: Node
    kind: DrainKind
    why: str
    # Decides which pauses cover the node.
    claim: NodeClaim | None = None
    deadline: datetime | None = None
    # Until then a pod that kube-scheduler chose the node for, just before it closed, may still be on its way.
    settles_at: datetime | None = None
    # The keys of the pods that may go now, when a decision is moving them to one node at a time.
    only: frozenset[str] | None = None
    just_closed: bool = False

    def heeds_pauses(self, pods: Iterable[Pod]) -> bool:
        return self.kind is DrainKind.VOLUNTARY or (self.kind is DrainKind.SURPLUS and runs_workloads(pods))

    def after_closing(self, timing: Timing, now: datetime) -> "Drain":
        was_open = self.node.ready and not self.node.has_taint(names.DISRUPTED_TAINT)
        settles_at = max(self.settles_at or now, now + timing.poll) if was_open else self.settles_at
        return replace(self, just_closed=True, settles_at=settles_at)


class CloseNode:
    """Taint the node and take it out of load balancers, then list its pods again."""


@dataclass(frozen=True)
class DrainResult:
    # None once the node is drained.
    wait: Wait | None = None
    # Those that stopped the drain.
    pauses: tuple[Pause, ...] = ()
    evicted: tuple[Pod, ...] = ()
    surged: tuple[Pod, ...] = ()
    # An orphan was left running, as it has workloads.
    in_use: bool = False


@dataclass(frozen=True)
class DrainBatch:
    remaining: tuple[Pod, ...] = ()
    evict: tuple[Pod, ...] = ()
    # Pods that would outlast the deadline, with the seconds of grace that they still get.
    delete: tuple[tuple[Pod, int], ...] = ()
    protected: tuple[str, ...] = ()

    def explain(self, refusals: Iterable[tuple[Pod, str]] = ()) -> str:
        """Returns the words that complete "waiting for ...", or nothing once the node is drained."""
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


def decide_drain(
    drain: Drain, pods: Sequence[Pod], pauses: Sequence[Pause], timing: Timing, now: datetime
) -> CloseNode | DrainBatch | DrainResult:
    """Decides the next step. One list decides both the pause and the batch, or a pod bound in between would go."""
    paused = bool(pauses) and drain.heeds_pauses(pods)
    if drain.kind is DrainKind.ORPHAN and runs_workloads(pods):
        return DrainResult(Wait(WaitReason.PODS_LEAVING, "someone to drain it"), in_use=True)
    # The node of a deleted claim can only go, so not even a pause keeps it open to new pods.
    if closing_patch(drain.node) and not drain.just_closed and (not paused or (drain.claim and drain.claim.deleting)):
        return CloseNode()
    if paused:
        return stopped_by(pauses, now)
    batch = next_batch(pods, now=now, deadline=drain.deadline, stuck_after=timing.stuck_pod)
    if batch.remaining and drain.only is not None:
        return DrainBatch(batch.remaining, tuple(pod for pod in batch.evict if pod.key in drain.only))
    if batch.remaining:
        return batch
    if drain.settles_at and now < drain.settles_at:
        awaited = "any pod that was bound just before the node was tainted"
        wait = Wait(WaitReason.LATE_PODS, awaited, recheck=drain.settles_at - now)
        return DrainResult(wait.until(drain.settles_at, "the node counts as drained"))
    return DrainResult()


def stopped_by(pauses: Sequence[Pause], now: datetime) -> DrainResult:
    recheck = min((pause.until - now for pause in pauses if pause.until), default=None)
    wait = Wait(WaitReason.PAUSED, f"{AWAITING_RESUME}: {pauses[0]}", recheck)
    return DrainResult(until_resumed(wait, pauses), tuple(pauses))


def until_resumed(wait: Wait, pauses: Sequence[Pause]) -> Wait:
    ends = [pause.until for pause in pauses if pause.until]
    if len(ends) < len(pauses):
        return wait.until(None, "the pause lasts until someone lifts it")
    return wait.until(max(ends), "the pause runs out, and the node is drained")


def awaiting_pods(drain: Drain, awaited: str) -> Wait:
    wait = Wait(WaitReason.PODS_LEAVING, awaited, polling=True)
    if drain.deadline is None and drain.claim and drain.claim.going_to_sleep:
        return wait.until(None, "Tenon never forces a pod off a node for its NodePool's sleep")
    if drain.deadline is None:
        return wait.until(None, "without a terminationGracePeriod, Tenon never forces a pod off the node")
    forced = "Each pod that is still there is deleted in time for that, past its PodDisruptionBudget and do-not-disrupt"
    return wait.until(drain.deadline, f"the terminationGracePeriod ends. {forced}")


def runs_workloads(pods: Iterable[Pod]) -> bool:
    return any(pod.reschedulable for pod in pods)


def next_batch(pods: Iterable[Pod], *, now: datetime, deadline: datetime | None, stuck_after: timedelta) -> DrainBatch:
    remaining = [pod for pod in pods if is_drained(pod) and not _stuck(pod, now, stuck_after)]
    if not remaining:
        return DrainBatch()
    overdue = [pod for pod in remaining if deadline and _must_go_now(pod, now, deadline)]
    grace = max(1, int((deadline - now).total_seconds())) if deadline else 0
    first_rank = min(map(_rank, remaining))
    due = [pod for pod in remaining if _rank(pod) == first_rank and not pod.deleting and pod not in overdue]
    due = without_early_followers(due)
    protections = {pod.key: do_not_disrupt(pod, now) for pod in due}
    return DrainBatch(
        remaining=tuple(remaining),
        # Largest first, while there is most room for them elsewhere.
        evict=tuple(sorted((pod for pod in due if not protections[pod.key]), key=_size, reverse=True)),
        delete=tuple((pod, grace) for pod in overdue),
        protected=tuple(filter(None, protections.values())),
    )


def _rank(pod: Pod) -> int:
    """Ranks a pod for eviction. Ordinary pods go first, so that the daemons that they rely on outlive them."""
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
