"""Whether a node no longer matches the NodePool and class that it was made from."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from domain.apis import names
from domain.apis.conditions import Problem
from domain.apis.formatting import some_of
from domain.apis.meta import Expression
from domain.apis.migration import asks_for_replacement
from domain.apis.nodeclaim import DRIFTED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.requirements import Requirements, canonical_key
from domain.nodeclaim.expiration import expiry_drift
from domain.scheduling.daemonset_fit import NO_ROOM
from domain.scheduling.stuck_groups import NO_ROOM_FOR_GROUP
from domain.state import made_from
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from domain.state.upgrades import AUTO, is_due_for_upgrade, is_older, kubelet_version, target_version, upgrades_itself
from domain.validation.instance_fields import class_hash_to_stamp
from domain.validation.node_pool import pool_problem

# A catalogue that briefly lacks a new instance type must not make its nodes churn.
_UNLISTED_TYPE_GRACE = timedelta(hours=1)
_REQUESTED = "ReplacementRequested"
_OUTDATED = "KubeletVersionOutdated"


def drift_of(claim: NodeClaim, cluster: Cluster) -> Problem | None:
    pool = cluster.node_pool(claim.pool_name)
    # A mistake in a pool or its class must harm no running node.
    if pool is None or not claim.launched or pool_problem(pool, cluster):
        return None
    if _differs(claim, pool_hash_annotations(pool, cluster.gates), names.POOL_HASH, names.POOL_HASH_VERSION):
        changes = made_from.pool_changes(claim, pool, cluster.gates)
        return Problem("NodePoolDrifted", _changed(f"the template of NodePool {pool.name}", changes))
    for requirement in pool.spec.template.spec.requirements:
        if not Requirements.from_expressions([requirement]).matches(claim.labels):
            return Problem("RequirementsDrifted", _no_longer_allowed(claim, pool, requirement))
    created = claim.metadata.creation_timestamp or cluster.now
    if cluster.now - created > _UNLISTED_TYPE_GRACE and cluster.catalog.is_withdrawn(claim.instance_type):
        return Problem("InstanceTypeNotFound", f"Linode no longer lists {claim.instance_type}")
    node_class = cluster.node_class(claim.spec.node_class_ref.name)
    if node_class and _differs(claim, class_hash_annotations(node_class), names.CLASS_HASH, names.CLASS_HASH_VERSION):
        changes = made_from.class_changes(claim, node_class)
        return Problem("NodeClassDrift", _changed(f"LinodeNodeClass {node_class.name}", changes))
    if (shortfall := cluster.daemon_shortfalls.get(claim.name)) and shortfall.reason == NO_ROOM:
        return shortfall
    return (
        expiry_drift(claim, pool, cluster.now)
        or _requested(claim, cluster)
        or (None if pool.name in cluster.catalog.upgrade_stops else outdated_kubelet(claim, pool, cluster))
        or _no_room_for_group(claim, cluster)
    )


def outdated_kubelet(claim: NodeClaim, pool: NodePool, cluster: Cluster) -> Problem | None:
    if not upgrades_itself(pool):
        return None
    kubelet, target = kubelet_version(claim, cluster), target_version(pool, cluster)
    message = f"its kubelet is {kubelet}, an older minor version than {target} ({names.UPGRADE}: {AUTO})"
    return Problem(_OUTDATED, message) if is_older(kubelet, target) else None


def is_only_outdated(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether the node is to be replaced for its version, so that a replacement on the same one would be no use."""
    drift = drift_of(claim, cluster)
    return drift is not None and drift.reason == _OUTDATED


def nodes_to_be_upgraded(cluster: Cluster, *, but: Collection[str] = ()) -> frozenset[str]:
    """Returns the outdated nodes that will be replaced, apart from those of the claims in `but`."""
    due = (claim for claim in cluster.node_claims if claim.name not in but and is_due_for_upgrade(claim, cluster))
    return frozenset(claim.status.node_name for claim in due if drift_of(claim, cluster))


def _changed(what: str, changes: str) -> str:
    return f"{what} has changed: {changes}" if changes else f"{what} has changed"


def _no_longer_allowed(claim: NodeClaim, pool: NodePool, requirement: Expression) -> str:
    has = claim.labels.get(canonical_key(requirement.key), "unset")
    needs = f"{requirement.operator} {some_of(requirement.values, 10)}".strip()
    return f"NodePool {pool.name} no longer allows its {requirement.key}, which is {has} and must be {needs}"


def is_only_too_full(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether the node counts as drifted only because pods that must join it find no room."""
    drift = drift_of(claim, cluster) if claim.name in cluster.stuck_pods else None
    return drift is not None and drift.reason == NO_ROOM_FOR_GROUP


def yields_to_pods(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether the drift is of a kind that waits for a pod which blocks eviction, even on a claim with a deadline."""
    drift = drift_of(claim, cluster)
    return drift is not None and drift.reason in (NO_ROOM_FOR_GROUP, _REQUESTED)


def _requested(claim: NodeClaim, cluster: Cluster) -> Problem | None:
    # A Node gets its claim's annotations, so one in a NodePool's template would replace nodes without end.
    if names.REPLACE in claim.annotations or not asks_for_replacement(cluster.node_of(claim)):
        return None
    return Problem(_REQUESTED, f"its Node has {names.REPLACE}")


def _no_room_for_group(claim: NodeClaim, cluster: Cluster) -> Problem | None:
    if not (stuck := cluster.stuck_pods.get(claim.name)):
        return None
    return Problem(NO_ROOM_FOR_GROUP, f"it has no room for pod {stuck[0].key}, whose pod affinity allows no other node")


def restamped_hashes(claim: NodeClaim, cluster: Cluster) -> dict[str, str]:
    """Returns the annotations that bring old hash versions up to date, so that an upgrade rolls no node."""
    pool, node_class = cluster.node_pool(claim.pool_name), cluster.node_class(claim.spec.node_class_ref.name)
    stamps: dict[str, str] = {}
    of_pool = pool_hash_annotations(pool, cluster.gates) if pool else {}
    if of_pool and claim.annotations.get(names.POOL_HASH_VERSION) != of_pool[names.POOL_HASH_VERSION]:
        stamps |= of_pool
    if node_class:
        stamps |= class_hash_to_stamp(claim, node_class, cluster)
    if claim.status.is_true(DRIFTED):
        # It keeps its old hash, and so stays drifted.
        stamps.pop(names.CLASS_HASH, None)
        if not (pool and _matches_across_the_gate(claim, pool, cluster)):
            stamps.pop(names.POOL_HASH, None)
    # A claim that 0.1.0 or the Go provider made lacks these. They are known for as long as its hashes match.
    stamped = {**claim.annotations, **stamps}
    if pool and names.POOL_FIELDS not in stamped and of_pool.items() <= stamped.items():
        stamps |= made_from.to_annotation(names.POOL_FIELDS, made_from.pool_fields(pool, cluster.gates))
    if (
        node_class
        and names.CLASS_FIELDS not in stamped
        and class_hash_annotations(node_class).items() <= stamped.items()
    ):
        stamps |= made_from.to_annotation(names.CLASS_FIELDS, made_from.class_fields(node_class))
    return stamps


def _matches_across_the_gate(claim: NodeClaim, pool: NodePool, cluster: Cluster) -> bool:
    """Whether the claim's pool hash matches once the taint gate is switched, so that its drift has another cause."""
    return pool_hash_annotations(pool, cluster.gates ^ {TAINT_PROPAGATION}).items() <= claim.annotations.items()


def _differs(claim: NodeClaim, wanted: Mapping[str, str], hash_key: str, version_key: str) -> bool:
    comparable = hash_key in claim.annotations and claim.annotations.get(version_key) == wanted[version_key]
    return comparable and claim.annotations[hash_key] != wanted[hash_key]
