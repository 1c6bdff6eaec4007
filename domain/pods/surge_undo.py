"""Undoes moves by surge without losing an available pod.

A ReplicaSet that gets a pod back deletes its surplus by its own ranking, and asks no PodDisruptionBudget. Pods that
are not Ready go first, and then those with the lowest deletion cost. After that it would choose a pod that shares its
node, which is often an original one. So the pods that should go get the lowest cost before any pod is handed back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from domain.apis.pod import Pod
from domain.apis.surge_record import (
    LOWEST_COST,
    deletion_cost_patch,
    deployment_key,
    own_deletion_cost,
    replica_set_uid,
)
from domain.pods.surge import is_available, is_ready
from domain.pods.surge_eligibility import Surges
from domain.state.cluster import Cluster


@dataclass
class Undo:
    """The writes for one ReplicaSet. Its pods are handed back only once every cost has been written."""

    # None gives a pod its own deletion cost back.
    costs: list[tuple[Pod, int | None]] = field(default_factory=list)
    hand_back: list[Pod] = field(default_factory=list)
    # The pods that stay with their Deployment for now, and why.
    waiting: list[tuple[Pod, str]] = field(default_factory=list)


def plan_undo(due: Collection[str], replicas: Mapping[str, int], cluster: Cluster) -> Iterator[Undo]:
    """Yields what to write now. It reads only the pods, so after a crash it finds whatever is still to be written.

    `due` has the keys of the pods whose move is over. `replicas` has the size of each ReplicaSet to look at, by UID.
    """
    members: dict[str, list[Pod]] = defaultdict(list)
    for pod in cluster.pods:
        if pod.active and (uid := replica_set_uid(pod)) in replicas:
            members[uid].append(pod)
    owned = {uid: [pod for pod in pods if pod.owned_by("ReplicaSet")] for uid, pods in members.items()}
    surplus = {uid: _surplus(pods, replicas[uid], cluster) for uid, pods in owned.items()}
    for uid, pods in members.items():
        undo = Undo()
        for pod in (each for each in pods if each.key in due):
            going = _surplus([*owned[uid], *undo.hand_back, pod], replicas[uid], cluster)
            before = {each.key for some in surplus.values() for each in some}
            if why := _harm([each for each in going if each.key not in before], before, cluster):
                undo.waiting.append((pod, why))
            else:
                undo.hand_back.append(pod)
                surplus[uid] = going
        undo.costs = [(pod, cost) for pod, cost in _costs(pods, surplus[uid]) if deletion_cost_patch(pod, cost)]
        yield undo


def _surplus(pods: Sequence[Pod], replicas: int, cluster: Cluster) -> list[Pod]:
    """Returns the pods that a ReplicaSet should delete: those that serve least, and of those the newest."""
    deployment = Surges(cluster).deployment_of(pods[0]) if pods else None

    def worth(pod: Pod) -> tuple[bool, bool, float, str]:
        created = pod.metadata.creation_timestamp or cluster.now
        return is_ready(pod), is_available(pod, deployment, cluster.now), -created.timestamp(), pod.name

    return sorted(pods, key=worth)[: max(0, len(pods) - replicas)]


def _harm(going: Sequence[Pod], gone: Collection[str], cluster: Cluster) -> str | None:
    """Returns why the ReplicaSet may not delete these pods, beside the surplus that is as good as `gone`."""
    pod = next(filter(is_ready, going), None)
    deployment = Surges(cluster).deployment_of(pod) if pod else None
    if pod is None or deployment is None:
        return None
    left = [each for each in cluster.pods if each.active and each.key not in gone and each not in going]
    available = sum(
        deployment_key(each) == deployment.key and is_available(each, deployment, cluster.now) for each in left
    )
    if available < deployment.replicas and is_available(pod, deployment, cluster.now):
        return f"its ReplicaSet would delete pod {pod.key}, which Deployment {deployment.key} needs"
    for pdb in cluster.pdbs_covering(pod):
        if pdb.status and (selector := pdb.spec.selector):
            covered = [each for each in left if each.namespace == pod.namespace and selector.matches(each.labels)]
            # No budget holds up a Deployment that is scaled below it.
            most = deployment.replicas + sum(deployment_key(each) != deployment.key for each in covered)
            if sum(map(is_ready, covered)) < min(pdb.status.desired_healthy, most):
                return f"its ReplicaSet would delete pod {pod.key}, which PodDisruptionBudget {pdb.key} needs"
    return None


def _costs(pods: Sequence[Pod], surplus: Sequence[Pod]) -> Iterator[tuple[Pod, int | None]]:
    for pod in pods:
        if pod in surplus:
            yield pod, LOWEST_COST
        else:
            yield pod, LOWEST_COST + 1 if surplus and own_deletion_cost(pod) == str(LOWEST_COST) else None
