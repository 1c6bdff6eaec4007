"""Which broken nodes to replace by force."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from domain.apis.core import Node
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.duration import format_duration
from domain.apis.meta import Condition
from domain.apis.nodeclaim import NodeClaim
from domain.state.cluster import Cluster
from domain.state.timing import Timing

_ACCELERATOR = "AcceleratedHardwareReady"
_MUST_NOT_BE_FALSE = ("Ready", "StorageReady", "NetworkingReady", "KernelReady", "ContainerRuntimeReady", _ACCELERATOR)
# When more of a pool than this is unhealthy, the cause is probably not the machines.
_MOST_UNHEALTHY = 0.2


@dataclass(frozen=True)
class Repair:
    claim: NodeClaim
    node: Node
    blocked: str = ""


def repairs_due(cluster: Cluster, timing: Timing) -> list[Repair]:
    return [
        Repair(claim, node, _too_many_unhealthy(claim, cluster))
        for claim in cluster.node_claims
        if claim.registered and (node := cluster.node_of(claim)) and lasting_fault(node, cluster.now, timing)
    ]


def lasting_fault(node: Node, now: datetime, timing: Timing) -> DeletionReason | None:
    for due, fault in repair_times(node, timing):
        if now >= due:
            return fault
    return None


def repair_times(node: Node, timing: Timing) -> Iterator[tuple[datetime, DeletionReason]]:
    """Yields, for each fault of the node, when it will have been tolerated for long enough."""
    for condition in _faults(node):
        tolerated = timing.accelerator_repair_after if condition.type == _ACCELERATOR else timing.repair_after
        message = f"repair: {condition.type} has been {condition.status} for {format_duration(tolerated)}"
        if since := condition.last_transition_time:
            yield since + tolerated, DeletionReason(DeletionCause.UNHEALTHY, message, condition.type)


def _faults(node: Node) -> list[Condition]:
    return [
        each
        for each in node.status.conditions
        if (each.status == "False" and each.type in _MUST_NOT_BE_FALSE)
        or (each.type, each.status) == ("Ready", "Unknown")
    ]


def _too_many_unhealthy(claim: NodeClaim, cluster: Cluster) -> str:
    peers = list(cluster.nodes)
    if claim.pool_name:
        peers = [
            node
            for each in cluster.node_claims
            if each.pool_name == claim.pool_name and (node := cluster.node_of(each))
        ]
    unhealthy = sum(bool(_faults(node)) for node in peers)
    if unhealthy <= math.ceil(len(peers) * _MOST_UNHEALTHY):
        return ""
    scope = f"NodePool {claim.pool_name}" if claim.pool_name else "the cluster"
    return f"{unhealthy} of {len(peers)} nodes of {scope} are unhealthy, which is more than {_MOST_UNHEALTHY:.0%}"
