"""Which drifted nodes to replace next."""

from itertools import chain, zip_longest

from domain.apis.decision import is_candidate
from domain.apis.nodepool import NODES, NodePool
from domain.disruption.candidates import Candidate, Candidates, KeepCause, Obstacle
from domain.disruption.proposal import MOST_CANDIDATES, Proposal
from domain.disruption.simulation import Trials
from domain.scheduling.limits import exceeded_limit, node_count
from domain.state.cluster import Cluster

_ALWAYS_TRIED = 10
_TRIED_IN_TURN = 20


def next_drift(view: Candidates, trials: Trials) -> Proposal | None:
    """Static pools first. A node whose pods cannot move is passed over."""
    queues = _queues(view, trials)
    for queue in queues:
        if queue[0].pool.static and isinstance(found := replace_static(queue, view, trials), Proposal):
            return found
    dynamic = [queue for queue in queues if not queue[0].pool.static]
    in_turn = [each for each in chain.from_iterable(zip_longest(*dynamic)) if each]
    in_turn.sort(key=lambda each: bool(each.pods))
    for candidate in [*in_turn[:_ALWAYS_TRIED], *trials.share_of(in_turn[_ALWAYS_TRIED:], _TRIED_IN_TURN)]:
        if isinstance(found := trials.attempt("Drifted", [candidate]), Proposal):
            return found
    return None


def replace_static(drifted: list[Candidate], view: Candidates, trials: Trials) -> Proposal | Obstacle:
    """One for one from the pool's template, whatever the pods."""
    cluster, survey, pool = trials.cluster, trials.simulator.survey, drifted[0].pool
    staying = [each for each in cluster.node_claims if each.pool_name == pool.name and not each.leaving]
    if sum(not is_candidate(each) for each in staying) > (pool.spec.replicas or 0):
        return Obstacle(KeepCause.SCALING_DOWN, f"NodePool {pool.name} has more nodes than replicas, and shrinks first")
    launch = trials.simulator.static_replacement(pool.name)
    if launch is None:
        return Obstacle(KeepCause.POOL_NOT_READY, f"NodePool {pool.name} cannot launch nodes")
    headroom = survey.usage.headroom(pool)
    room = min(headroom.get(NODES, MOST_CANDIDATES), survey.options.max_nodes - node_count(cluster), MOST_CANDIDATES)
    if room <= 0 or exceeded_limit(launch.instance_type.capacity, headroom):
        return Obstacle(
            KeepCause.LIMIT, f"MAX_NODES or the limits of NodePool {pool.name} leave no room for a replacement"
        )
    chosen = view.within_budget(drifted, "Drifted")[:room]
    price = launch.instance_type.billed_price
    while chosen and (cap := survey.spending.funds([c.name for c in chosen]).exceeded(pool.name, price * len(chosen))):
        chosen.pop()
        if not chosen:
            return Obstacle(KeepCause.LIMIT, cap.reached)
    return Proposal("Drifted", tuple(chosen), (launch,) * len(chosen))


def _queues(view: Candidates, trials: Trials) -> list[list[Candidate]]:
    """Each pool's drifted nodes, the pool whose turn it is first."""
    queues: dict[str, list[Candidate]] = {}
    for each in view.eligible("Drifted"):
        if view.budget[each.pool.name, "Drifted"] and each.name not in trials.wanted:
            queues.setdefault(each.pool.name, []).append(each)
    return sorted(queues.values(), key=lambda queue: _last_turn(queue[0].pool, trials.cluster))


def _last_turn(pool: NodePool, cluster: Cluster) -> tuple[int, float]:
    """A pool's turns show in the cluster: as decisions under way, and then as new nodes."""
    claims = [each for each in cluster.node_claims if each.pool_name == pool.name]
    newest = max((each.metadata.creation_timestamp or cluster.now for each in claims), default=cluster.now)
    return sum(map(is_candidate, claims)), newest.timestamp()
