"""Judges each new node by whether the pods that it was bought for can run on it, and stops a workload's purchases.

A machine that never comes, joins or initializes is counted in the same streaks, by its own lifecycle step.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.apis.quantity import fits, total
from domain.pods.requests import pod_requests
from domain.scheduling.nodes.existing import is_reopening
from domain.scheduling.pods.waiting import planned_pod_key, planned_pod_owner
from domain.state.breakers import FAILURES_IN_A_ROW, Streak
from domain.state.cluster import Cluster
from domain.state.late_labels import is_settled, settles_at
from domain.state.learned import State
from domain.state.timing import Timing

_Pending = Mapping[str, Sequence[Pod]]
# By owner: each new claim, and how many of the owner's pods it was bought for.
_Purchases = Mapping[str, Sequence[tuple[NodeClaim, int]]]


def after_judging(state: State, cluster: Cluster, timing: Timing) -> State:
    """Returns the state with the nodes that were bought in vain, and without the streaks that have ended."""
    judged = any(each.leaving or not is_settled(each, cluster.now) for each in cluster.node_claims)
    pending = _pending_by_owner(cluster) if judged else {}
    purchases = _purchases_by_owner(cluster) if pending else {}
    for claim in _unserved_claims(state, cluster, pending):
        pool, node = cluster.node_pool(claim.pool_name), cluster.node_of(claim)
        if pool is None or node is None:
            continue
        # The next machine may be bought as soon as this one's Node shows what is wrong with it.
        joined, deadline = node.metadata.creation_timestamp or cluster.now, binding_deadline(claim, timing)
        # A migration's pods come only when their node's turn does, so for them no deadline holds.
        awaited = any(pod.unschedulable for owner in _owners(claim) for pod in pending.get(owner, ()))
        overdue = awaited and deadline is not None and deadline <= cluster.now
        if overdue or _found_empty_at(claim) or _was_bought_again(claim, joined, purchases, pending):
            why = f"none of the pods that it was bought for could run on Node {node.name}, a {claim.instance_type}"
            health = state.health_of(pool, cluster).after_waste(claim, why, cluster.now, timing.breaker_hold, joined)
            state = state.with_health(pool.name, health)
    ended = _ended(state.workload_streaks(cluster), cluster)
    living = {claim.name for claim in cluster.node_claims}
    healths = {name: each.forgetting(ended, living) for name, each in state.pool_health.items()}
    return state.model_copy(update={"pool_health": healths})


def stopped_workloads(state: State, cluster: Cluster) -> dict[str, str]:
    """Returns, by planned-pod key, why no node is bought for such pods."""
    failing = {
        key: each for key, each in state.workload_streaks(cluster).items() if len(each.failed) >= FAILURES_IN_A_ROW - 1
    }
    # The last try counts until it is judged, or one more machine could be bought in between.
    stops = {
        key: f"nodes bought for it keep failing, so Tenon waits to see whether NodeClaim {claim.name} can run it; "
        f"the last: {failing[key].last_error}"
        for claim in (_unserved_claims(state, cluster, _pending_by_owner(cluster)) if failing else ())
        for key in planned_pods(claim).pods.keys() & failing.keys()
    }
    return stops | {
        key: why for key, each in failing.items() if (why := each.tripped(cluster.now, "nodes bought for it"))
    }


def workload_stop(pool_name: str, state: State, cluster: Cluster) -> str | None:
    """Returns why a pending pod that has wasted this pool's machines gets no more, if there is one."""
    health = state.pool_health.get(pool_name)
    if health is None or not health.workloads:
        return None
    pending = _pending_by_owner(cluster)
    for key, streak in state.workload_streaks(cluster).items():
        why = streak.tripped(cluster.now, f"nodes bought for {_owner(key)}")
        if why and key in health.workloads and key in map(planned_pod_key, pending.get(_owner(key), ())):
            return why
    return None


def binding_deadline(claim: NodeClaim, timing: Timing) -> datetime | None:
    """Returns when kube-scheduler should have bound a new node's pods."""
    initialized = claim.status.true_since(INITIALIZED)
    # Kubernetes cuts timestamps to the second.
    return initialized + timedelta(seconds=1) + timing.landing if initialized else None


def _owner(key: str) -> str:
    return key.rpartition("/")[0]


def _owners(claim: NodeClaim) -> set[str]:
    return set(map(_owner, planned_pods(claim).pods))


def _pending_by_owner(cluster: Cluster) -> _Pending:
    pending = defaultdict(list)
    # Every snapshot comes through here, so the pods are not hashed to their whole keys.
    for pod in (*(each for each in cluster.pods if each.unschedulable), *cluster.pods_to_migrate):
        pending[planned_pod_owner(pod)].append(pod)
    return dict(pending)


def _unserved_claims(state: State, cluster: Cluster, pending: _Pending) -> Iterator[NodeClaim]:
    """Yields the new claims, oldest first, that run none of their pods while one of those is pending."""
    wasted = {name for health in state.pool_health.values() for name in health.wasted}
    new = [
        each for each in cluster.node_claims if pending and not (is_settled(each, cluster.now) or is_reopening(each))
    ]
    for claim in sorted(new, key=lambda each: each.metadata.creation_timestamp or cluster.now):
        owners, node = _owners(claim), cluster.node_of(claim)
        waiting = [pod for owner in sorted(owners) for pod in pending.get(owner, ())]
        if claim.leaving:
            # A node that goes for another reason may have run its pods, and so may one that was empty before they came.
            emptied = _found_empty_at(claim)
            waiting = [pod for pod in waiting if emptied and (pod.metadata.creation_timestamp or emptied) <= emptied]
        if waiting and claim.name not in wasted and not (node and _is_of_use(node, owners, waiting[0], cluster)):
            yield claim


def _is_of_use(node: Node, owners: set[str], waiting: Pod, cluster: Cluster) -> bool:
    """Whether the node has run a pod that it was bought for, or had room for one and other pods took it."""
    pods = [pod for pod in cluster.pods_on(node.name) if pod.active]
    workloads = {planned_pod_owner(pod) for pod in pods if not pod.belongs_to_node}
    if not owners.isdisjoint((*workloads, *map(planned_pod_owner, cluster.succeeded_on(node.name)))):
        return True
    if not workloads:
        return False
    needed = total(pod_requests(pod) for pod in (waiting, *(each for each in pods if each.belongs_to_node)))
    return fits(needed, node.status.allocatable)


def _found_empty_at(claim: NodeClaim) -> datetime | None:
    decision = decision_of(claim)
    return decision.decided_at if decision and decision.reason == "Empty" else None


def _purchases_by_owner(cluster: Cluster) -> _Purchases:
    purchases = defaultdict(list)
    for claim in cluster.node_claims:
        if not claim.leaving and not is_settled(claim, cluster.now):
            for key, count in planned_pods(claim).pods.items():
                purchases[_owner(key)].append((claim, count))
    return dict(purchases)


def _was_bought_again(claim: NodeClaim, joined: datetime, purchases: _Purchases, pending: _Pending) -> bool:
    """Whether claims that were created after this one's Node joined have room for all of its pending pods."""
    owners = _owners(claim)
    later = sum(
        count
        for owner in owners
        for other, count in purchases.get(owner, ())
        if other is not claim and joined <= (other.metadata.creation_timestamp or joined)
    )
    return later >= sum(len(pending.get(owner, ())) for owner in owners)


def _ended(streaks: Mapping[str, Streak], cluster: Cluster) -> set[str]:
    """Returns the workloads whose pod a node has kept since their last failure, or that need no node any longer."""
    if not streaks:
        return set()
    now, proven, on_trial = cluster.now, set(), set()
    for claim in cluster.node_claims:
        for key in planned_pods(claim).pods.keys() & streaks.keys():
            pods = (pod for pod in cluster.pods_on(claim.status.node_name) if pod.active)
            recent = (settles_at(claim) or now) >= (streaks[key].last_failed_at or now)
            if not is_settled(claim, now):
                on_trial.add(key)
            elif recent and _owner(key) in map(planned_pod_owner, pods):
                proven.add(key)
    unbound = {planned_pod_owner(pod) for pod in cluster.pods if not pod.spec.node_name and pod.active}
    unbound.update(map(planned_pod_owner, cluster.pods_to_migrate))
    return proven | {
        key for key, each in streaks.items() if not (key in on_trial or each.is_open(now) or _owner(key) in unbound)
    }
