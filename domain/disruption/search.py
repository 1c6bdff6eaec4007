"""The next disruption: empty nodes first, then drifted ones, then those whose pods would cost less elsewhere."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from domain.apis.decision import is_candidate
from domain.apis.launch_check import is_launch_check
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.apis.nodepool import NODES, NodePool
from domain.disruption.candidates import (
    MOST_CANDIDATES,
    Candidate,
    Candidates,
    Findings,
    KeepCause,
    KeptNode,
    Obstacle,
    Proposal,
    find_candidates,
)
from domain.disruption.consolidation import consolidate
from domain.disruption.drift import is_only_outdated
from domain.disruption.hourly_billing import in_paid_time, most_urgent_first
from domain.disruption.simulation import Simulation
from domain.disruption.upgrades import awaiting_first_upgrade, is_version_untried
from domain.scheduling.capacity_buffers import sized_buffers
from domain.scheduling.limits import exceeded_limit, node_count
from domain.scheduling.nodes.offerings import NewNode
from domain.scheduling.placement.static import cheapest_offering
from domain.scheduling.scheduler import launch_of
from domain.state.cluster import Cluster
from domain.state.failures import Chore, Failure, backing_off, subject_of
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_ALWAYS_TRIED = 10
_TRIED_IN_TURN = 20


def eligible_candidates(cluster: Cluster, state: State, options: SchedulingOptions) -> Candidates:
    """Returns what a search may choose from. A decision already made is judged by `find_candidates` alone."""
    nodes = awaiting_first_upgrade(find_candidates(cluster, state), cluster)
    return in_paid_time(with_capacity_buffers(nodes, cluster), cluster, options)


def propose(
    cluster: Cluster,
    nodes: Candidates,
    options: SchedulingOptions,
    *,
    exhaustive: bool = False,
    tried_in_vain: Collection[str] = (),
    before_each_simulation: Callable[[], None] = lambda: None,
) -> Findings:
    """Returns the next disruption.

    `exhaustive` gives up only once it has tried every node alone, and tries the claims in `tried_in_vain` last.
    """
    if not nodes.candidates or any(_is_being_validated(claim, nodes) for claim in cluster.node_claims):
        return Findings()
    simulation = Simulation(cluster, options, exhaustive=exhaustive, before_each=before_each_simulation)
    if empty := _empty_nodes(nodes, simulation):
        return Findings(Proposal("Empty", tuple(empty[:MOST_CANDIDATES])))
    if drift := next_drift(nodes, simulation):
        return Findings(drift)
    return consolidate(nodes, simulation, tried_in_vain)


def _empty_nodes(nodes: Candidates, simulation: Simulation) -> list[Candidate]:
    unwanted = [each for each in nodes.eligible("Empty") if each.name not in simulation.nominated]
    unwanted = most_urgent_first(unwanted, simulation.cluster)
    bare = (each for each in unwanted if not each.pods and each.name not in simulation.buffers_on)
    if chosen := nodes.within_budget(bare, "Empty"):
        return chosen
    # Buffer pods, and pods that cost nothing to evict, leave a node "empty", but it is bought again if they need it.
    allowed = [each for each in unwanted if nodes.within_budget([each], "Empty")]
    for candidate in simulation.take_in_turn(allowed, MOST_CANDIDATES):
        outcome = simulation.try_removing("Empty", [candidate])
        if isinstance(outcome, Proposal) and not outcome.launches:
            return [candidate]
    return []


def without_failing(nodes: Candidates, failures: Sequence[Failure], cluster: Cluster) -> Candidates:
    """Keeps the nodes whose disruption has just failed, or the search would choose them again before any other."""
    failing = {
        subject: failure
        for step in (Chore.CHOOSE, Chore.TAINT, Chore.RETIRE)
        for subject, failure in backing_off(failures, step, cluster.now).items()
    }
    # One that cannot be released is no candidate in any case.
    failing |= {each.subject: each for each in failures if each.step == Chore.RELEASE}
    kept = {
        claim.name: KeptNode(KeepCause.STEP_FAILING, failure.message, blocked=True)
        for claim in (cluster.node_claims if failing else ())
        if (failure := failing.get(subject_of(claim)))
    }
    return nodes.keeping(kept)


def _is_being_validated(claim: NodeClaim, nodes: Candidates) -> bool:
    if (kept := nodes.kept.get(claim.name)) and kept.cause is KeepCause.STEP_FAILING:
        return False
    # Its pods have no room reserved elsewhere yet, so a second decision could count on the same room.
    return is_candidate(claim) and not claim.leaving and not claim.status.is_true(DISRUPTION_REASON)


def with_capacity_buffers(nodes: Candidates, cluster: Cluster) -> Candidates:
    """Makes empty nodes candidates for consolidation too, as only a simulation tells which ones buffers need."""
    if not any(each.pods for each in sized_buffers(cluster)):
        return nodes
    return replace(nodes, candidates=tuple(map(_also_underused, nodes.candidates)))


def _also_underused(candidate: Candidate) -> Candidate:
    if candidate.reasons != ("Empty",) or candidate.pool.spec.disruption.consolidation_policy == "WhenEmpty":
        return candidate
    return replace(candidate, reasons=("Empty", "Underutilized"))


def next_drift(nodes: Candidates, simulation: Simulation) -> Proposal | None:
    """Returns the next drifted node to replace, static pools first. One whose pods cannot move is passed over."""
    queues = _queues(nodes, simulation)
    for queue in queues:
        if queue[0].pool.static and isinstance(found := replace_static(queue, nodes, simulation), Proposal):
            return found
    dynamic = [queue for queue in queues if not queue[0].pool.static]
    in_turn = [each for each in chain.from_iterable(zip_longest(*dynamic)) if each]
    in_turn.sort(key=lambda each: bool(each.pods))
    for candidate in [*in_turn[:_ALWAYS_TRIED], *simulation.take_in_turn(in_turn[_ALWAYS_TRIED:], _TRIED_IN_TURN)]:
        if isinstance(found := simulation.try_removing("Drifted", [candidate]), Proposal):
            return found
    return None


def replace_static(drifted: list[Candidate], nodes: Candidates, simulation: Simulation) -> Proposal | Obstacle:
    """Proposes to replace a static pool's drifted nodes one for one, whatever their pods."""
    cluster, inputs, pool = simulation.cluster, simulation.inputs, drifted[0].pool
    staying = [each for each in cluster.node_claims if each.pool_name == pool.name and not each.leaving]
    if sum(not (is_candidate(each) or is_launch_check(each)) for each in staying) > (pool.spec.replicas or 0):
        return Obstacle(KeepCause.SCALING_DOWN, f"NodePool {pool.name} has more nodes than replicas, and shrinks first")
    source = next((each for each in inputs.static_pools if each.pool.name == pool.name), None)
    offering = cheapest_offering(source, inputs) if source else None
    if offering is None:
        return Obstacle(KeepCause.POOL_NOT_READY, f"NodePool {pool.name} cannot launch nodes")
    launch, remaining = launch_of(NewNode.of(offering, pool.name)), inputs.usage.remaining_limits(pool)
    room = min(remaining.get(NODES, MOST_CANDIDATES), inputs.options.max_nodes - node_count(cluster), MOST_CANDIDATES)
    if room <= 0 or exceeded_limit(launch.instance_type.capacity, remaining):
        why = f"MAX_NODES or the limits of NodePool {pool.name} leave no room for a replacement"
        return Obstacle(KeepCause.LIMIT, why)
    chosen = nodes.within_budget(drifted, "Drifted")[:room]
    if is_version_untried(pool, cluster) and any(is_only_outdated(each.claim, cluster) for each in chosen):
        del chosen[1:]
    price = launch.instance_type.billed_price
    while chosen and (cap := inputs.spending.funds([c.name for c in chosen]).exceeded(pool.name, price * len(chosen))):
        chosen.pop()
        if not chosen:
            return Obstacle(KeepCause.LIMIT, cap.reached)
    return Proposal("Drifted", tuple(chosen), (launch,) * len(chosen))


def _queues(nodes: Candidates, simulation: Simulation) -> list[list[Candidate]]:
    """Each pool's drifted nodes, the pool whose turn it is first."""
    queues: dict[str, list[Candidate]] = {}
    for each in nodes.eligible("Drifted"):
        if nodes.budget[each.pool.name, "Drifted"] and each.name not in simulation.nominated:
            queues.setdefault(each.pool.name, []).append(each)
    return sorted(queues.values(), key=lambda queue: _last_turn(queue[0].pool, simulation.cluster))


def _last_turn(pool: NodePool, cluster: Cluster) -> tuple[int, float]:
    """Returns a sort key: first the pool with the fewest candidates, then the one longest without a new node."""
    claims = [each for each in cluster.node_claims if each.pool_name == pool.name]
    newest = max((each.metadata.creation_timestamp or cluster.now for each in claims), default=cluster.now)
    return sum(map(is_candidate, claims)), newest.timestamp()
