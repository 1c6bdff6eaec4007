"""Finds the pod or NodePool that makes planning raise, so that the others can be planned without it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.state.cluster import Cluster
from domain.state.failures import subject_of


def without(cluster: Cluster, left_out: Iterable[Pod | NodePool]) -> Cluster:
    subjects = set(map(subject_of, left_out))
    return replace(
        cluster,
        pods=[pod for pod in cluster.pods if pod.spec.node_name or subject_of(pod) not in subjects],
        node_pools=[pool for pool in cluster.node_pools if subject_of(pool) not in subjects],
    )


def find_culprit(cluster: Cluster, plan: Callable[[Cluster], object]) -> Pod | NodePool | None:
    """Bisects the pending pods, and then the pools. Returns None if planning raises even without them."""

    def raises(left_out: Sequence[Pod | NodePool]) -> bool:
        try:
            plan(without(cluster, left_out))
        except Exception:
            return True
        return False

    def first_of(suspects: Sequence[Pod | NodePool]) -> Pod | NodePool | None:
        if not suspects or raises(suspects):
            return None
        # The shortest run from the start with which planning raises ends with a culprit.
        return suspects[bisect_left(range(len(suspects) - 1), True, key=lambda last: raises(suspects[last + 1 :]))]

    pods = [pod for pod in cluster.pods if not pod.spec.node_name]
    pod = first_of(pods)
    others = [each for each in pods if each is not pod]
    # If one other pod alone makes it raise as well, what they have in common is more likely a pool.
    if pod is None or (others and raises([pod, *others[:-1]])):
        return first_of(cluster.node_pools) or pod
    return pod
