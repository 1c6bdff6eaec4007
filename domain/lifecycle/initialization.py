"""What a registered node still lacks before it counts as ready for the pods it was bought for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from domain import names
from domain.catalog.gpus import CLAIMED_GPUS, NVIDIA_DRIVER
from domain.cluster import Cluster
from domain.devices.supply import complete_slices, whole_gpus
from domain.lifecycle.taints import is_ephemeral
from domain.prose import some_of
from domain.scheduling.requests import pod_requests
from domain.wire.devices import ResourceSlice
from domain.wire.meta import Taint
from domain.wire.node import Node
from domain.wire.nodeclaim import NodeClaim
from domain.wire.quantity import CPU, MEMORY, PODS, STORAGE, format_amount


@dataclass(frozen=True)
class Lack:
    reason: str
    # Completes "waiting for ...".
    awaited: str
    resource: str = ""


def what_it_lacks(claim: NodeClaim, node: Node | None, slices: Iterable[ResourceSlice] | None = None) -> Lack | None:
    """`slices` is None while DRA is ignored, and then none is waited for."""
    if node is None:
        return Lack("NodeNotFound", "its Node, which no longer exists")
    if not node.ready:
        return Lack("NodeNotReady", f"Node {node.name} to be Ready")
    startup = {taint.identity for taint in claim.spec.startup_taints}
    if remaining := [str(taint) for taint in node.spec.taints if taint.identity in startup]:
        return Lack("StartupTaintsExist", f"startup taints to be lifted: {some_of(remaining)}")
    # A pool may declare one of the boot taints as a lasting taint of its own.
    lasting = {taint.identity for taint in claim.spec.taints}
    booting = [taint for taint in node.spec.taints if is_ephemeral(taint) and taint.identity not in lasting]
    if booting:
        shown = [str(taint) for taint in booting if taint.key != names.OPENING_TAINT] or [str(booting[0])]
        return Lack("KnownEphemeralTaintsExist", f"boot taints to be lifted: {some_of(shown)}")
    for resource, amount in claim.spec.resources.requests.items():
        if amount and resource != CLAIMED_GPUS and not node.status.allocatable.get(resource):
            return Lack("ResourceNotRegistered", f"Node {node.name} to advertise {resource}", resource)
    return None if slices is None else _unpublished(claim, node, list(slices))


def _unpublished(claim: NodeClaim, node: Node, slices: Sequence[ResourceSlice]) -> Lack | None:
    wanted = {name.strip() for name in claim.annotations.get(names.REQUESTED_DRA_DRIVERS, "").split(",")} - {""}
    published = {spec.driver for spec in complete_slices(slices) if spec.node_name == node.name} if wanted else set()
    if missing := sorted(wanted - published):
        awaited = f"the DRA driver {some_of(missing)} to publish the ResourceSlices of Node {node.name}"
        return Lack("DRADriverPoolsNotPublished", awaited, CLAIMED_GPUS if NVIDIA_DRIVER in missing else "")
    if claim.spec.resources.requests.get(CLAIMED_GPUS) and not whole_gpus(slices).get(node.name):
        return Lack(
            "DRADriverPoolsNotPublished", f"the DRA driver to publish a usable GPU of Node {node.name}", CLAIMED_GPUS
        )
    return None


def shortfall(claim: NodeClaim, cluster: Cluster) -> Lack | None:
    """An extended resource of which the node has some, but too little for a pod that it was bought for."""
    node = cluster.node_of(claim)
    for resource, requested in claim.spec.resources.requests.items():
        real = node.status.allocatable.get(resource, 0) if node else 0
        # The other four are learned from the node, so the same mistake is not made twice.
        if resource in (CPU, MEMORY, STORAGE, PODS) or not 0 < real < requested:
            continue
        if any(pod.unschedulable and real < pod_requests(pod).get(resource, 0) <= requested for pod in cluster.pods):
            return Lack("ResourceNotRegistered", f"more {resource} than its {format_amount(resource, real)}", resource)
    return None


def undeclared_taints(claim: NodeClaim, node: Node) -> list[Taint]:
    """Taints that keep pods away and that nobody told Tenon about, such as a network plugin's."""
    declared = {taint.identity for taint in (*claim.spec.taints, *claim.spec.startup_taints)}
    return [
        taint
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule" and taint.identity not in declared and not is_ephemeral(taint)
    ]
