"""Which broken nodes to replace by force."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from domain.apis.core import Node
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
    fault: str
    held_off: str = ""


def repairs_due(cluster: Cluster, timing: Timing) -> list[Repair]:
    return [
        Repair(claim, node, fault, _held_off(claim, cluster))
        for claim in cluster.node_claims
        if claim.registered and (node := cluster.node_of(claim)) and (fault := lasting_fault(node, cluster.now, timing))
    ]


def lasting_fault(node: Node, now: datetime, timing: Timing) -> str | None:
    for condition in _faults(node):
        tolerated: timedelta = (
            timing.accelerator_repair_after if condition.type == _ACCELERATOR else timing.repair_after
        )
        if condition.last_transition_time and now >= condition.last_transition_time + tolerated:
            return f"{condition.type} has been {condition.status} for {format_duration(tolerated)}"
    return None


def _faults(node: Node) -> list[Condition]:
    return [
        each
        for each in node.status.conditions
        if (each.status == "False" and each.type in _MUST_NOT_BE_FALSE)
        or (each.type, each.status) == ("Ready", "Unknown")
    ]


def _held_off(claim: NodeClaim, cluster: Cluster) -> str:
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
