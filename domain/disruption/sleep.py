"""Which nodes of a sleeping NodePool are drained, which drains are called off, and what keeps a node awake.

Like expiry and a static pool's scale-down, sleep replaces nothing and spends no budget. It only sets `tenon/retiring`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from domain.apis import names
from domain.apis.decision import Decision, decision_of, undoable_candidates
from domain.apis.nodeclaim import SLEEP, NodeClaim
from domain.apis.pause import Pause, pauses_covering
from domain.disruption.keeping import KeepCause, KeptNode, node_protection
from domain.disruption.simulation import reannotated
from domain.pods.protection import Protections, is_drained
from domain.scheduling.pods.pinned import PinnedPods
from domain.state.cluster import Cluster
from domain.state.sleep import asleep, sleeps


@dataclass(frozen=True)
class SleepChanges:
    drain: tuple[NodeClaim, ...] = ()
    call_off: tuple[NodeClaim, ...] = ()


def sleep_changes(cluster: Cluster, pauses: Sequence[Pause]) -> SleepChanges:
    pinned, drain, call_off = PinnedPods(cluster), [], []
    sleeping = {name for name, sleep in sleeps(cluster).items() if not sleep.waking}
    for claim in cluster.node_claims:
        due = claim.pool_name in sleeping and not _never_drained(claim, cluster, pinned)
        if claim.going_to_sleep and not due:
            call_off.append(claim)
        elif due and not (claim.leaving or pauses_covering(claim, pauses, cluster.now) or _awaits_undo(claim, cluster)):
            drain.append(claim)
    return SleepChanges(tuple(drain), tuple(call_off))


def with_sleep_changes(cluster: Cluster, pauses: Sequence[Pause]) -> Cluster:
    """Returns the cluster as the worker's next round would mark it."""
    changes = sleep_changes(cluster, pauses)
    marked = {claim.name: reannotated(claim, add={names.RETIRING: SLEEP}) for claim in changes.drain}
    marked |= {claim.name: reannotated(claim, drop=[names.RETIRING]) for claim in changes.call_off}
    claims = [marked.get(claim.name, claim) for claim in cluster.node_claims]
    return replace(cluster, node_claims=claims) if marked else cluster


def kept_awake(cluster: Cluster, pauses: Sequence[Pause]) -> Iterator[tuple[NodeClaim, KeptNode]]:
    """Yields each node of a sleeping pool that something holds, before or during its drain."""
    pinned, protections = PinnedPods(cluster), Protections(cluster)
    for claim in cluster.node_claims:
        if claim.deleting or not asleep(cluster.node_pool(claim.pool_name), cluster):
            continue
        blockers = map(protections.blocker, filter(is_drained, cluster.pods_on(claim.status.node_name)))
        if covering := pauses_covering(claim, pauses, cluster.now):
            yield claim, KeptNode(KeepCause.PAUSED, str(covering[0]), blocked=True)
        elif not claim.leaving and (kept := _never_drained(claim, cluster, pinned)):
            yield claim, kept
        elif blocker := next(filter(None, blockers), None):
            yield claim, KeptNode(KeepCause.POD_BLOCKS, blocker, blocked=True)


def sleep_undoing(decision: Decision, cluster: Cluster) -> str | None:
    """Returns why a decision that has yet to drain is undone, if a pool that it touches has gone to sleep."""
    pools = (cluster.node_pool(each.node_pool) for each in (*decision.candidates, *decision.replacements))
    return next((str(sleep) for pool in pools if (sleep := asleep(pool, cluster))), None)


def _never_drained(claim: NodeClaim, cluster: Cluster, pinned: PinnedPods) -> KeptNode | None:
    node = cluster.node_of(claim)
    if protected := node_protection(claim, node):
        return protected
    why = node and pinned.on(node)
    return KeptNode(KeepCause.POD_PINNED, why, blocked=True) if why else None


def _awaits_undo(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether its decision has yet to let go of it. That would take a replacement that left for one that failed."""
    decision = decision_of(claim)
    return decision is not None and bool(undoable_candidates(decision.id, cluster.node_claims))
