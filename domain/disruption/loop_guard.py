"""Stops moves that achieve nothing time after time, as when another scheduler ignores Tenon's hints."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from domain.apis.pod import Pod
from domain.disruption.candidates import Candidates, KeepCause, KeptNode, Proposal
from domain.disruption.drift import is_only_too_full
from domain.pods.affinity import must_share_a_node
from domain.scheduling.pods.waiting import planned_pod_owner
from domain.state.cluster import Cluster

LOOP_GUARD_MESSAGE = (
    "the last consolidations saved nothing once their pods were rescheduled, "
    "so no more are tried until the load changes"
)

_STILL_STUCK = "the last moves made no room for the pending pods, so no more are tried until the load changes"

_MOST_FAILURES = 2
_REST = timedelta(hours=6)


@dataclass(frozen=True)
class MoveHistory:
    """The moves of one kind since the cluster's pods and NodePools last changed."""

    load: int
    # What the moves are meant to lower, at its lowest when one was chosen: the price, or the number of stuck pods.
    lowest: float
    last_candidates: frozenset[str]
    last_at: datetime
    failures: int = 0

    @property
    def tripped(self) -> bool:
        return self.failures >= _MOST_FAILURES


def with_move(history: MoveHistory | None, proposal: Proposal, cluster: Cluster) -> MoveHistory:
    """Returns the history with this move. A move has failed if its nodes went and the same pods are no better off."""
    measure: float
    if proposal.reason == "Drifted":
        # Other pods come and go, such as a CronJob's, and change nothing for those that are stuck.
        load = _load(filter(must_share_a_node, cluster.pods), cluster)
        measure = sum(map(len, cluster.stuck_pods.values()))
    else:
        load, measure = _load(cluster.pods, cluster), _price(cluster)
    chosen = frozenset(each.name for each in proposal.candidates)
    if history is None or history.load != load or measure < history.lowest or cluster.now - history.last_at > _REST:
        return MoveHistory(load, measure, chosen, cluster.now)
    if history.tripped:
        return history
    carried_out = any((claim := cluster.node_claim(name)) is None or claim.leaving for name in history.last_candidates)
    return replace(history, last_candidates=chosen, last_at=cluster.now, failures=history.failures + carried_out)


def makes_room(proposal: Proposal, cluster: Cluster) -> bool:
    """Whether the move is only for the sake of pods that are stuck on their affinity."""
    return proposal.reason == "Drifted" and all(is_only_too_full(each.claim, cluster) for each in proposal.candidates)


def without_making_room(nodes: Candidates, cluster: Cluster) -> Candidates:
    full = (each.name for each in nodes.candidates if is_only_too_full(each.claim, cluster))
    return nodes.keeping(dict.fromkeys(full, KeptNode(KeepCause.LOOP_GUARD, _STILL_STUCK, blocked=True)))


def _load(pods: Iterable[Pod], cluster: Cluster) -> int:
    owners = Counter(planned_pod_owner(pod) for pod in pods if pod.reschedulable)
    settings = (*cluster.node_pools, *cluster.node_classes, *cluster.daemon_sets, *cluster.overlays)
    return hash(
        (frozenset(owners.items()), frozenset((each.metadata.uid, each.metadata.generation) for each in settings))
    )


def _price(cluster: Cluster) -> float:
    staying = (claim for claim in cluster.node_claims if not claim.leaving)
    return round(sum(cluster.catalog.assumed_price(claim.instance_type, claim.pool_name) for claim in staying), 6)
