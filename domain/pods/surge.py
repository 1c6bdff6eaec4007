"""What to do next with each pod that moves by surge. It is worked out afresh each time, from the pods alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause, pauses_covering
from domain.apis.pod import Pod
from domain.apis.surge_record import SurgeRecord, deployment_key, handed_over, has_undo_cost, record_of
from domain.apis.workloads import DeploymentOutline
from domain.pods.protection import Protections
from domain.pods.surge_eligibility import Surges
from domain.state.cluster import Cluster

AWAITING_SURGE_POD = "its surge pod is not Ready yet"
# Kubernetes spells "no deadline" as 68 years, and a move must end.
_LONGEST_SECONDS = 3600


@dataclass(frozen=True)
class HandOver:
    deployment: DeploymentOutline
    record: SurgeRecord


@dataclass(frozen=True)
class Evict:
    pass


@dataclass(frozen=True)
class Wait:
    why: str
    # The move is going as it should, so a drain does not warn of it.
    expected: bool = field(default=False, compare=False)


SurgeStep = HandOver | Evict | Wait


def next_steps(pods: Iterable[Pod], cluster: Cluster) -> dict[str, SurgeStep]:
    """Returns, by pod key, the next step for those of the pods that move by surge. Others are evicted as usual."""
    surges, due = Surges(cluster), defaultdict(list)
    for pod in filter(surges.applies, pods):
        due[deployment_key(pod)].append(pod)
    if not due:
        return {}
    by_deployment = defaultdict(list)
    for pod in cluster.pods:
        if (key := deployment_key(pod)) in due and pod.active:
            by_deployment[key].append(pod)
    steps: dict[str, SurgeStep] = {}
    protections = Protections(cluster)
    for key, moving in due.items():
        if deployment := surges.deployment_of(moving[0]):
            steps.update(_DeploymentPods(deployment, by_deployment[key], cluster.now).steps(moving, protections))
    return steps


def why_hand_back(
    record: SurgeRecord, claim: NodeClaim | None, pauses: Sequence[Pause], now: datetime, *, migrating: bool = False
) -> str | None:
    """Returns why the pod goes back to its ReplicaSet, or None while its move goes on. `claim` is its node's."""
    if now >= record.until:
        return f"it had not been replaced by {format_time(record.until)}"
    if migrating:
        return next((str(pause) for pause in pauses if pause.active(now)), None)
    if claim is None or not claim.leaving:
        return "its node is no longer being drained"
    covering = () if claim.deleting else pauses_covering(claim, pauses, now)
    return str(covering[0]) if covering else None


class _DeploymentPods:
    """A Deployment's pods, of every revision, so that a rollout meanwhile changes nothing."""

    def __init__(self, deployment: DeploymentOutline, pods: Sequence[Pod], now: datetime) -> None:
        self._deployment, self._pods, self._now = deployment, pods, now
        under_way = [(record, pod) for pod in pods if (record := handed_over(pod))]
        self._under_way = sorted(under_way, key=lambda each: (each[0].since, each[1].name))
        # Ready surge pods must not raise the count, or a pod that never will be would hold up the move.
        were_ready = [record.ready for record, _ in under_way] or [sum(map(is_ready, pods))]
        self._floor = min(deployment.replicas, *were_ready)

    def steps(self, moving: Iterable[Pod], protections: Protections) -> Iterator[tuple[str, SurgeStep]]:
        replaced, room = set(self._replaced()), self._deployment.most_extra_pods - len(self._under_way)
        for pod in moving:
            if handed_over(pod):
                yield pod.key, Evict() if pod.key in replaced else self._why_waiting()
            elif (record := record_of(pod)) and self._now < record.retry_at:
                yield pod.key, Wait(f"its move timed out, and is tried again at {format_time(record.retry_at)}")
            elif blocker := protections.blocker(pod):
                yield pod.key, Wait(blocker)
            elif room <= 0:
                yield pod.key, Wait(f"the maxSurge of Deployment {self._deployment.key} is in use")
            else:
                room -= 1
                yield pod.key, self._hand_over(pod)

    def _replaced(self) -> Iterator[str]:
        """Yields the pods whose surge pod is Ready, in one order for all drains, so that no two count on the same."""
        spare = sum(map(self._is_available, self._pods)) - self._floor
        for _, pod in self._under_way:
            spare -= is_ready(pod)
            if spare < 0:
                return
            yield pod.key

    def _is_available(self, pod: Pod) -> bool:
        if handed_over(pod):
            return is_ready(pod)
        # The ReplicaSet may be deleting a pod that an undo has chosen.
        return is_available(pod, self._deployment, self._now) and not has_undo_cost(pod)

    def _why_waiting(self) -> Wait:
        if len(self._pods) - len(self._under_way) < self._deployment.replicas:
            return Wait("its ReplicaSet has not created its surge pod yet")
        return Wait(AWAITING_SURGE_POD, expected=True)

    def _hand_over(self, pod: Pod) -> HandOver:
        owner, seconds = pod.controller, min(self._deployment.spec.progress_deadline_seconds, _LONGEST_SECONDS)
        record = SurgeRecord(
            replica_set=owner.name if owner else "",
            replica_set_uid=owner.uid if owner else "",
            ready=self._floor,
            since=self._now,
            until=self._now + timedelta(seconds=seconds),
        )
        return HandOver(self._deployment, record)


def is_ready(pod: Pod) -> bool:
    return pod.status.is_true("Ready")


def is_available(pod: Pod, deployment: DeploymentOutline | None, now: datetime) -> bool:
    """Whether the pod has been Ready for its Deployment's `minReadySeconds`."""
    since, least = pod.status.true_since("Ready"), deployment.spec.min_ready_seconds if deployment else 0
    return (now - since).total_seconds() >= least if least and since else is_ready(pod)
