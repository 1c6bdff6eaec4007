"""Searches for nodes whose pods would cost less elsewhere."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from domain.apis import names
from domain.apis.decision import decision_of, is_candidate
from domain.apis.quantity import Resources, total
from domain.disruption.candidates import (
    MOST_CANDIDATES,
    Candidate,
    Candidates,
    Findings,
    Obstacle,
    Proposal,
)
from domain.disruption.hourly_billing import is_due
from domain.disruption.savings_threshold import SavingsThreshold, bought_again, steady_price, steady_saving
from domain.disruption.simulation import Simulation
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.node_rules import NodeRules, NodeTraits
from domain.state.cluster import Cluster

_SET_SIZES = (2, 3, 5, 8, 13, 21, 34, MOST_CANDIDATES)
_SINGLES_ALWAYS_TRIED = 4
# When nothing else is found, further nodes are tried alone until they and their pods come to about this many.
_SINGLES_WORK = 800
# How often a set is tried again without the nodes whose pods found no place.
_MOST_RETRIES = 4
# A larger move is taken if it saves at least this share of what the best one does for each evicted pod. Each move
# takes minutes, and many small ones would evict some pods again and again.
_NEARLY_AS_GOOD = 0.6


def consolidate(nodes: Candidates, simulation: Simulation, tried_in_vain: Collection[str] = ()) -> Findings:
    search = _Search(nodes, simulation)
    groups = _groups(nodes, simulation)
    singles = [[each for each in group if is_due(each, simulation.cluster)] for group in groups]
    for group, due in zip(groups, singles, strict=True):
        search.try_alone(due[:_SINGLES_ALWAYS_TRIED])
        search.try_together(due)
        if 0 < len(due) < len(group):
            search.try_together([due[0], *(each for each in group if each is not due[0])])
    if not search.found:
        rest = [each for due in singles for each in due[_SINGLES_ALWAYS_TRIED:]]
        # A node can be full, and so rank low, while its pods would fit in the gaps on others.
        rest.sort(key=lambda each: -each.hourly_price)
        dearest, others = rest[:_SINGLES_ALWAYS_TRIED], rest[_SINGLES_ALWAYS_TRIED:]
        work = sum(1 + len(each.pods) for each in others)
        search.try_alone(dearest)
        others = simulation.take_in_turn(others, len(others) * _SINGLES_WORK // max(1, work))
        for candidate in sorted(others, key=lambda each: each.name in tried_in_vain):
            # A preview searches again after every move, and would try every node each time.
            if search.found and simulation.exhaustive:
                break
            search.try_alone([candidate])
    best = search.refined(_best(search.found, simulation.cluster)) if search.found else None
    return Findings(best, search.unconsolidatable)


def consolidating_pools(cluster: Cluster) -> dict[str, str]:
    """Returns, by NodePool, the consolidation that is still placing its pods. One whose drain is stuck is left out."""
    return {
        claim.pool_name: decision.id
        for claim in cluster.node_claims
        if (decision := decision_of(claim))
        and decision.reason == "Underutilized"
        and is_candidate(claim)
        and (not claim.leaving or names.MOVING in claim.annotations)
    }


def _groups(nodes: Candidates, simulation: Simulation) -> list[list[Candidate]]:
    """The candidates that could share nodes, the most wasteful first."""
    usable = [
        each
        for each in nodes.eligible("Underutilized")
        if nodes.budget[each.pool.name, "Underutilized"] and each.name not in simulation.nominated
    ]
    if not any(is_due(each, simulation.cluster) for each in usable):
        return []
    inputs, busy = simulation.inputs, consolidating_pools(simulation.cluster)
    ranked = by_waste(usable, inputs)
    # A group makes one move at a time, so that the next is chosen from where the pods really landed.
    free = [pools for pools in compatible_pools(inputs) if pools.isdisjoint(busy)]
    return [group for pools in free if (group := [each for each in ranked if each.pool.name in pools])]


def _best(found: Sequence[Proposal], cluster: Cluster) -> Proposal:
    saving = partial(steady_saving, cluster=cluster)
    best_rate = max(saving(each) / each.cost for each in found)
    good = [each for each in found if saving(each) / each.cost >= _NEARLY_AS_GOOD * best_rate]
    return max(good, key=lambda each: (saving(each), -each.cost))


class _Search:
    def __init__(self, nodes: Candidates, simulation: Simulation) -> None:
        self.found: list[Proposal] = []
        self.unconsolidatable: dict[str, str] = {}
        self._nodes = nodes
        self._simulation = simulation
        self._threshold = SavingsThreshold(simulation.cluster, simulation.inputs.options)
        self._tried: dict[frozenset[str], Proposal | Obstacle] = {}
        self._stuck: set[str] = set()

    def try_alone(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            if obstacle := self._try([candidate]):
                self.unconsolidatable[candidate.name] = obstacle.why

    def try_together(self, ranked: Sequence[Candidate]) -> None:
        for chosen in self._growing_sets(ranked):
            self._try(chosen)

    def refined(self, quick: Proposal) -> Proposal:
        """Repeats the move with the packer's full effort, since a loose replacement would soon be replaced itself."""
        tight = self._simulation.try_removing(quick.reason, quick.candidates, thorough=True)
        if isinstance(tight, Obstacle) or self._threshold.objection(tight) or bought_again(tight):
            return quick
        return max(quick, tight, key=partial(steady_saving, cluster=self._simulation.cluster))

    def _growing_sets(self, ranked: Sequence[Candidate]) -> Iterator[list[Candidate]]:
        sizes, retries = list(_SET_SIZES), _MOST_RETRIES
        while sizes:
            movable = (each for each in ranked if each.node.name not in self._stuck)
            allowed, stuck = self._nodes.within_budget(movable, "Underutilized"), len(self._stuck)
            if len(allowed) < 2:
                return
            yield allowed[: sizes[0]]
            if len(self._stuck) > stuck and retries:
                retries -= 1
            elif sizes.pop(0) >= len(allowed):
                return

    def _try(self, candidates: Sequence[Candidate]) -> Obstacle | None:
        outcome = self._simulate(candidates)
        # A node whose instance type the result needs stays, and the other nodes' pods are packed around its own.
        while isinstance(outcome, Proposal) and outcome.hourly_saving > 0 and (needed := bought_again(outcome)):
            kept = {each.name for each in needed}
            candidates = [each for each in candidates if each.name not in kept]
            outcome = self._simulate(candidates)
        if isinstance(outcome, Obstacle):
            # Under a limit, pods that cannot move alone may still move with others, whose share they take over.
            if len(candidates) > 1:
                self._stuck |= outcome.nodes
            return outcome
        if objection := self._threshold.objection(outcome):
            return objection
        self.found.append(outcome)
        return None

    def _simulate(self, candidates: Sequence[Candidate]) -> Proposal | Obstacle:
        key = frozenset(each.name for each in candidates)
        if key not in self._tried:
            self._tried[key] = self._simulation.try_removing("Underutilized", candidates)
        return self._tried[key]


def compatible_pools(inputs: SchedulingInputs) -> list[frozenset[str]]:
    """The NodePools in groups, such that no running pod could go to a node of another group."""
    all_traits: dict[str, list[NodeTraits]] = defaultdict(list)
    nodes = [(node.claim.pool_name, node) for node in inputs.nodes if node.claim]
    for pool_name, node in nodes:
        all_traits[pool_name].append(node.traits)
    if len(all_traits) == 1:
        return [frozenset(all_traits)]
    rules: dict[str, set[NodeRules]] = defaultdict(set)
    for pool_name, node in nodes:
        movable = (pod for pod in node.pods if pod.reschedulable)
        rules[pool_name].update(inputs.reader.relaxations(pod).steps[-1].nodes for pod in movable)
    groups: list[frozenset[str]] = []
    for pool_name in sorted(all_traits):
        reached = {pool_name} | {
            other
            for other in all_traits
            if any(each.admits(traits) for each in rules[pool_name] for traits in all_traits[other])
        }
        joined = frozenset(reached.union(*(group for group in groups if group & reached)))
        groups = [*(group for group in groups if not group & reached), joined]
    return groups


def by_waste(candidates: Sequence[Candidate], inputs: SchedulingInputs) -> list[Candidate]:
    """Sorts the nodes by the money that they waste per evicted pod, most first. Only a simulation tells the saving."""
    offerings = {
        source.pool.name: [(each.price, each.space.free) for each in source.offerings() if each.instance_type.available]
        for source in inputs.pools
    }

    nodes = {node.name: node for node in inputs.nodes}

    def waste(candidate: Candidate) -> float:
        load = total(dict(inputs.reader.size(pod).requests) for pod in inputs.movable(nodes[candidate.node.name]))
        of_pool = offerings.get(candidate.pool.name, ())
        prices = [price * share for price, free in of_pool if (share := _share(load, free))]
        return (steady_price([candidate], inputs.cluster) - min(prices, default=0)) / candidate.cost

    return sorted(candidates, key=lambda each: (-waste(each), each.name))


def _share(load: Resources, free: Resources) -> float | None:
    """How many such nodes the load would fill if pods could be cut up. None if the node lacks a resource."""
    if any(free.get(name, 0) <= 0 for name in load):
        return None
    return max((amount / free[name] for name, amount in load.items()), default=None)
