"""Keeps an upgrade from buying nodes that are no newer: one replacement goes first, and each is judged."""

from dataclasses import replace

from domain.apis.decision import Decision, decision_of, is_candidate
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.upgrade_stop import UpgradeStop
from domain.disruption.candidates import Candidates, KeepCause, KeptNode
from domain.disruption.drift import is_only_outdated
from domain.state.cluster import Cluster
from domain.state.upgrades import is_older, kubelet_version, nodes_of_class, stop_after, target_version, upgrades_itself


def is_version_untried(pool: NodePool, cluster: Cluster) -> bool:
    """Whether the pool upgrades itself, and no node of its class has come up on the wanted version yet."""
    target, versions = target_version(pool, cluster), (node.kubelet_version for node in nodes_of_class(pool, cluster))
    return upgrades_itself(pool) and not any(version and not is_older(version, target) for version in versions)


def awaiting_first_upgrade(nodes: Candidates, cluster: Cluster) -> Candidates:
    """Starts no second upgrade in a pool until the first replacement has shown its version."""
    deciding = {
        claim.pool_name: decision.id
        for claim in cluster.node_claims
        if (decision := decision_of(claim)) and decision.replacements and is_candidate(claim) and not claim.leaving
        if decision.reason == "Drifted"
    }
    waiting = {pool.name for pool in cluster.node_pools if pool.name in deciding and is_version_untried(pool, cluster)}
    candidates, kept = [], {}
    for each in nodes.candidates:
        if each.pool.name not in waiting or not is_only_outdated(each.claim, cluster):
            candidates.append(each)
        elif others := tuple(reason for reason in each.reasons if reason != "Drifted"):
            candidates.append(replace(each, reasons=others))
        else:
            first = f"disruption/{deciding[each.pool.name]}"
            why = f"it has drifted, but waits to see whether the replacement in {first} comes up on a newer version"
            kept[each.name] = KeptNode(KeepCause.FIRST_UPGRADE, why)
    return replace(nodes, candidates=tuple(candidates), kept={**nodes.kept, **kept})


def upgrade_stops(decision: Decision, cluster: Cluster) -> dict[str, UpgradeStop]:
    """Returns a stop for each NodePool whose node would be upgraded to a replacement that is no newer."""
    bought = filter(None, (cluster.node_claim(each.claim) for each in decision.replacements))
    replacements = [node for node in map(cluster.node_of, bought) if node and node.kubelet_version]
    stops = {}
    for claim in filter(None, (cluster.node_claim(each.claim) for each in decision.candidates)):
        pool, old = cluster.node_pool(claim.pool_name), kubelet_version(claim, cluster)
        no_newer = next((node for node in replacements if not is_older(old, node.kubelet_version)), None)
        if pool and no_newer and decision.reason == "Drifted" and is_only_outdated(claim, cluster):
            stops[pool.name] = stop_after(no_newer, pool, cluster)
    return stops


def was_bought_in_vain(replacement: NodeClaim, decision: Decision, cluster: Cluster) -> bool:
    """Whether an undone decision's replacement is unused and outdated, in an upgrade that has stopped."""
    stops = filter(None, (cluster.catalog.upgrade_stops.get(each.node_pool) for each in decision.candidates))
    outdated = any(is_older(kubelet_version(replacement, cluster), stop.target_version) for stop in stops)
    used = any(pod.reschedulable for pod in cluster.pods_on(replacement.status.node_name))
    return decision.reason == "Drifted" and outdated and not used
