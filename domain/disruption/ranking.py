"""Which nodes to try together, and in which order. These are guesses: only a trial says what a move saves."""

from collections import defaultdict
from collections.abc import Sequence

from domain.apis.quantity import Resources, total
from domain.disruption.candidates import Candidate
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.node_rules import NodeRules, Site


def compatible_pools(survey: SchedulingInputs) -> list[frozenset[str]]:
    """The NodePools in groups, such that no running pod could go to a node of another group."""
    sites: dict[str, list[Site]] = defaultdict(list)
    nodes = [(node.claim.pool_name, node) for node in survey.nodes if node.claim]
    for pool_name, node in nodes:
        sites[pool_name].append(node.site)
    if len(sites) == 1:
        return [frozenset(sites)]
    rules: dict[str, set[NodeRules]] = defaultdict(set)
    for pool_name, node in nodes:
        rules[pool_name].update(survey.reader.ladder(pod).steps[-1].nodes for pod in node.pods if pod.reschedulable)
    groups: list[frozenset[str]] = []
    for pool_name in sorted(sites):
        reached = {pool_name} | {
            other for other in sites if any(each.admits(site) for each in rules[pool_name] for site in sites[other])
        }
        joined = frozenset(reached.union(*(group for group in groups if group & reached)))
        groups = [*(group for group in groups if not group & reached), joined]
    return groups


def by_waste(candidates: Sequence[Candidate], survey: SchedulingInputs) -> list[Candidate]:
    """First the nodes that cost most beyond what their pods are worth, for the harm of evicting those."""
    offers = {
        source.pool.name: [(each.price, each.space.free) for each in source.offers() if each.instance_type.available]
        for source in survey.pools
    }

    nodes = {node.name: node for node in survey.nodes}

    def waste(candidate: Candidate) -> float:
        load = total(dict(survey.reader.size(pod).requests) for pod in survey.movable(nodes[candidate.node.name]))
        prices = [price * share for price, free in offers.get(candidate.pool.name, ()) if (share := _share(load, free))]
        return (candidate.hourly_price - min(prices, default=0)) / candidate.cost

    return sorted(candidates, key=lambda each: (-waste(each), each.name))


def _share(load: Resources, free: Resources) -> float | None:
    """How many such nodes the load would fill if pods could be cut up. None if the node lacks a resource."""
    if any(free.get(name, 0) <= 0 for name in load):
        return None
    return max((amount / free[name] for name, amount in load.items()), default=None)
