"""Which nodes of a sleeping NodePool are drained, which drains are called off, and what keeps a node awake.

Like expiry and a static pool's scale-down, sleep replaces nothing and spends no budget. It only sets `tenon/retiring`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from domain.apis import names
from domain.apis.decision import Decision, decision_of, undoable_candidates
from domain.apis.nodeclaim import SLEEP, NodeClaim
from domain.apis.nodepool import NODES, NodePool
from domain.apis.pause import Pause, pauses_covering
from domain.disruption.keeping import KeepCause, KeptNode, node_protection
from domain.disruption.simulation import reannotated
from domain.pods.protection import Protections, is_drained
from domain.scheduling.nodes.daemons import read_daemons
from domain.scheduling.nodes.offerings import PoolOfferings
from domain.scheduling.pods.pinned import PinnedPods
from domain.state.cluster import Cluster
from domain.state.gates import STATIC_CAPACITY
from domain.state.sleep import asleep, sleeps
from domain.validation.node_pool import parse_cap, pool_problem


@dataclass(frozen=True)
class SleepChanges:
    drain: tuple[NodeClaim, ...] = ()
    call_off: tuple[NodeClaim, ...] = ()


def sleep_changes(cluster: Cluster, pauses: Sequence[Pause]) -> SleepChanges:
    pinned, drain, call_off = PinnedPods(cluster), [], []
    sleeping = _sleeping_pools(cluster)
    for claim in cluster.node_claims:
        due = claim.pool_name in sleeping and not (sleeping[claim.pool_name] or _never_drained(claim, cluster, pinned))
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
    pinned, protections, sleeping = PinnedPods(cluster), Protections(cluster), _sleeping_pools(cluster)
    for claim in cluster.node_claims:
        if claim.deleting or claim.pool_name not in sleeping:
            continue
        blockers = map(protections.blocker, filter(is_drained, cluster.pods_on(claim.status.node_name)))
        if covering := pauses_covering(claim, pauses, cluster.now):
            yield claim, KeptNode(KeepCause.PAUSED, str(covering[0]), blocked=True)
        elif not claim.leaving and (kept := sleeping[claim.pool_name] or _never_drained(claim, cluster, pinned)):
            yield claim, kept
        elif blocker := next(filter(None, blockers), None):
            yield claim, KeptNode(KeepCause.POD_BLOCKS, blocker, blocked=True)


def sleep_undoing(decision: Decision, cluster: Cluster) -> str | None:
    """Returns why a decision that has yet to drain is undone, if a pool that it touches has gone to sleep."""
    pools = (cluster.node_pool(each.node_pool) for each in (*decision.candidates, *decision.replacements))
    return next((str(sleep) for pool in pools if (sleep := asleep(pool, cluster))), None)


def _sleeping_pools(cluster: Cluster) -> dict[str, KeptNode | None]:
    """Returns the pools that are asleep and have nodes, each with what keeps all of its nodes awake, if anything."""
    with_nodes, found = {claim.pool_name for claim in cluster.node_claims}, dict[str, KeptNode | None]()
    for name, sleep in sleeps(cluster).items():
        if name in with_nodes and not sleep.waking:
            why = _why_it_cannot_buy(sleep.pool, cluster)
            message = f"NodePool {name} could buy no node after its sleep: {why}"
            found[name] = KeptNode(KeepCause.POOL_NOT_READY, message, blocked=True) if why else None
    return found


def _why_it_cannot_buy(pool: NodePool, cluster: Cluster) -> str | None:
    """Returns a cause that lasts until someone edits something. A plan that is sold out may be back by morning."""
    if problem := pool_problem(pool, cluster):
        return problem.message
    if pool.static and STATIC_CAPACITY not in cluster.gates:
        return f"it has replicas, and the gate {STATIC_CAPACITY} is off"
    types = [each.instance_type for each in PoolOfferings(pool, cluster, read_daemons(cluster)).offerings()]
    if not types:
        return "no instance type meets its requirements and fits the disks of its LinodeNodeClass"
    cap = parse_cap(pool.annotations.get(names.MAX_HOURLY_PRICE, ""))
    for each in types:
        used = {**each.capacity, NODES: 1}
        within_limits = all(used.get(name, 0) <= limit for name, limit in pool.spec.limits.items())
        if within_limits and (cap is None or each.billed_price <= cap):
            return None
    return f"its limits or its {names.MAX_HOURLY_PRICE} allow not even one node"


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
