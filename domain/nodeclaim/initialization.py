"""What a registered node still lacks before it counts as ready for the pods it was bought for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from domain.apis import names
from domain.apis.core import Node
from domain.apis.devices import ResourceSlice
from domain.apis.formatting import some_of
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, format_amount
from domain.apis.taints import is_ephemeral
from domain.cloudprovider.capacity import CLAIMED_GPUS, NVIDIA_DRIVER
from domain.pods.dra.counting import complete_slices, whole_gpus
from domain.pods.requests import pod_requests
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class Unready:
    reason: str
    # Completes "waiting for ...".
    awaited: str
    resource: str = ""


def why_not_initialized(
    claim: NodeClaim, node: Node | None, slices: Iterable[ResourceSlice] | None = None
) -> Unready | None:
    """`slices` is None while DRA is ignored, and then none is waited for."""
    if node is None:
        return Unready("NodeNotFound", "its Node, which no longer exists")
    if not node.ready:
        return Unready("NodeNotReady", f"Node {node.name} to be Ready")
    startup = {taint.identity for taint in claim.spec.startup_taints}
    if remaining := [str(taint) for taint in node.spec.taints if taint.identity in startup]:
        return Unready("StartupTaintsExist", f"startup taints to be lifted: {some_of(remaining)}")
    # A pool may declare one of the boot taints as a lasting taint of its own.
    lasting = {taint.identity for taint in claim.spec.taints}
    booting = [taint for taint in node.spec.taints if is_ephemeral(taint) and taint.identity not in lasting]
    if booting:
        shown = [str(taint) for taint in booting if taint.key != names.OPENING_TAINT] or [str(booting[0])]
        return Unready("KnownEphemeralTaintsExist", f"boot taints to be lifted: {some_of(shown)}")
    for resource, amount in claim.spec.resources.requests.items():
        if amount and resource != CLAIMED_GPUS and not node.status.allocatable.get(resource):
            return Unready("ResourceNotRegistered", f"Node {node.name} to advertise {resource}", resource)
    return None if slices is None else _unpublished(claim, node, list(slices))


def _unpublished(claim: NodeClaim, node: Node, slices: Sequence[ResourceSlice]) -> Unready | None:
    wanted = {name.strip() for name in claim.annotations.get(names.REQUESTED_DRA_DRIVERS, "").split(",")} - {""}
    published = {spec.driver for spec in complete_slices(slices) if spec.node_name == node.name} if wanted else set()
    if missing := sorted(wanted - published):
        awaited = f"the DRA driver {some_of(missing)} to publish the ResourceSlices of Node {node.name}"
        return Unready("DRADriverPoolsNotPublished", awaited, CLAIMED_GPUS if NVIDIA_DRIVER in missing else "")
    if claim.spec.resources.requests.get(CLAIMED_GPUS) and not whole_gpus(slices).get(node.name):
        return Unready(
            "DRADriverPoolsNotPublished", f"the DRA driver to publish a usable GPU of Node {node.name}", CLAIMED_GPUS
        )
    return None


def shortfall(claim: NodeClaim, cluster: Cluster) -> Unready | None:
    """An extended resource of which the node has some, but too little for a pod that it was bought for."""
    node = cluster.node_of(claim)
    for resource, requested in claim.spec.resources.requests.items():
        real = node.status.allocatable.get(resource, 0) if node else 0
        # The other four are learned from the node, so the same mistake is not made twice.
        if resource in (CPU, MEMORY, STORAGE, PODS) or not 0 < real < requested:
            continue
        if any(pod.unschedulable and real < pod_requests(pod).get(resource, 0) <= requested for pod in cluster.pods):
            return Unready(
                "ResourceNotRegistered", f"more {resource} than its {format_amount(resource, real)}", resource
            )
    return None


def undeclared_taints(claim: NodeClaim, node: Node) -> list[Taint]:
    """Taints that keep pods away and that nobody told Tenon about, such as a network plugin's."""
    declared = {taint.identity for taint in (*claim.spec.taints, *claim.spec.startup_taints)}
    return [
        taint
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule" and taint.identity not in declared and not is_ephemeral(taint)
    ]
