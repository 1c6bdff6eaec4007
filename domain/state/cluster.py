"""One moment of a cluster: all that a decision may read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from domain.apis import workloads
from domain.apis.autoscaling import CapacityBuffer, PodOwner, Scalable, StoredPodTemplate, VerticalPodAutoscaler
from domain.apis.conditions import Problem
from domain.apis.core import Node
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.launch_record import expected_node_name
from domain.apis.migration import Stage, lke_pool_of, stage_of
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodeOverlay, NodePool
from domain.apis.pause import Pause
from domain.apis.pod import Pod
from domain.apis.sleep_record import SleepRecord
from domain.apis.storage import CsiNode, PersistentVolume, PersistentVolumeClaim, StorageClass
from domain.cloudprovider.instance_types import Catalog
from domain.state.gates import Gates
from domain.state.pdb_index import PdbIndex
from domain.state.predictions import Predictions


@dataclass(frozen=True)
class Cluster:
    """A snapshot, filled from the worker's watches or from files. It has only Linode's pools and claims."""

    now: datetime
    catalog: Catalog
    gates: Gates = frozenset()
    node_classes: Sequence[LinodeNodeClass] = ()
    node_pools: Sequence[NodePool] = ()
    node_claims: Sequence[NodeClaim] = ()
    nodes: Sequence[Node] = ()
    pods: Sequence[Pod] = ()
    daemon_sets: Sequence[workloads.DaemonSet] = ()
    # Read only for moves by surge.
    deployments: Sequence[workloads.DeploymentOutline] = ()
    pdbs: Sequence[workloads.PodDisruptionBudget] = ()
    namespaces: Sequence[workloads.Namespace] = ()
    limit_ranges: Sequence[workloads.LimitRange] = ()
    runtime_classes: Sequence[workloads.RuntimeClass] = ()
    pvcs: Sequence[PersistentVolumeClaim] = ()
    volumes: Sequence[PersistentVolume] = ()
    storage_classes: Sequence[StorageClass] = ()
    csi_nodes: Sequence[CsiNode] = ()
    # Read only for default spread constraints.
    services: Sequence[workloads.Service] = ()
    overlays: Sequence[NodeOverlay] = ()
    autoscalers: Sequence[VerticalPodAutoscaler] = ()
    pod_owners: Sequence[PodOwner] = ()
    # Made of the last two by `with_features`.
    predictions: Predictions = field(default_factory=Predictions)
    device_classes: Sequence[DeviceClass] = ()
    resource_claims: Sequence[ResourceClaim] = ()
    resource_claim_templates: Sequence[ResourceClaimTemplate] = ()
    resource_slices: Sequence[ResourceSlice] = ()
    buffers: Sequence[CapacityBuffer] = ()
    pod_templates: Sequence[StoredPodTemplate] = ()
    scalables: Sequence[Scalable] = ()
    # From `with_features`: by pod, why its ResourceClaims let no node be planned for it.
    device_problems: Mapping[str, str] = field(default_factory=dict)
    # From `with_features`: by claim, the DaemonSet that it is too full for, where its pool makes room for them.
    daemon_shortfalls: Mapping[str, Problem] = field(default_factory=dict)
    # From `with_features`: by claim, the pending pods that must join pods on its node, and find no room there.
    stuck_pods: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    # From `prepared`: by planned-pod key, why the breaker lets no node be bought for such pods.
    stopped_workloads: Mapping[str, str] = field(default_factory=dict)
    # From `prepared`: the pauses in force, and by NodePool what is remembered of its sleep and its disruptions.
    pauses: Sequence[Pause] = ()
    sleep_records: Mapping[str, SleepRecord] = field(default_factory=dict)
    disruption_starts: Mapping[str, Mapping[str, datetime]] = field(default_factory=dict)
    # By node, when a workload pod last arrived or left, as far as this process has seen.
    pod_event_times: Mapping[str, datetime] = field(default_factory=dict)

    def node_pool(self, name: str) -> NodePool | None:
        return next((pool for pool in self.node_pools if pool.name == name), None)

    def node_class(self, name: str) -> LinodeNodeClass | None:
        return next((each for each in self.node_classes if each.name == name), None)

    def node_claim(self, name: str) -> NodeClaim | None:
        return self._claims_by_name.get(name)

    def node(self, name: str) -> Node | None:
        return self._nodes_by_name.get(name)

    def node_of(self, claim: NodeClaim) -> Node | None:
        """The claim's Node, found by name while it has no provider ID yet."""
        return (
            self._nodes_by_provider_id.get(claim.status.provider_id)
            or self.node(claim.status.node_name)
            or self.node(expected_node_name(claim))
        )

    def claim_of(self, node_name: str) -> NodeClaim | None:
        return self._claims_by_node.get(node_name)

    def pods_on(self, node_name: str) -> Sequence[Pod]:
        """The pods that take up room on a node: terminating ones do, finished ones do not."""
        return self._pods_by_node.get(node_name, ())

    def succeeded_on(self, node_name: str) -> Sequence[Pod]:
        return self._succeeded_by_node.get(node_name, ())

    def pdbs_covering(self, pod: Pod) -> Sequence[workloads.PodDisruptionBudget]:
        return self._pdb_index.covering(pod) if self.pdbs else ()

    @cached_property
    def migrating(self) -> frozenset[str]:
        """The closed nodes of fixed pools. None counts until its whole pool is judged, so that one plan covers them."""
        stages = {node.name: stage for node in self.nodes if (stage := stage_of(node))}
        if not stages:
            return frozenset()
        unjudged = (None, Stage.REQUESTED, Stage.CANCELLED)
        waiting = {lke_pool_of(node) for node in self.nodes if stages.get(node.name) in unjudged}
        closed = (node for node in self.nodes if stages.get(node.name) in (Stage.CLOSED, Stage.DRAINED))
        return frozenset(node.name for node in closed if lke_pool_of(node) not in waiting)

    @property
    def pods_to_migrate(self) -> list[Pod]:
        return [pod for node in sorted(self.migrating) for pod in self.pods_on(node) if pod.reschedulable]

    @cached_property
    def _pdb_index(self) -> PdbIndex:
        return PdbIndex(self.pdbs)

    @cached_property
    def _claims_by_name(self) -> Mapping[str, NodeClaim]:
        return {claim.name: claim for claim in self.node_claims}

    @cached_property
    def _nodes_by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def _nodes_by_provider_id(self) -> Mapping[str, Node]:
        return {node.spec.provider_id: node for node in self.nodes if node.spec.provider_id}

    @cached_property
    def _claims_by_node(self) -> Mapping[str, NodeClaim]:
        return {node.name: claim for claim in self.node_claims if (node := self.node_of(claim))}

    @cached_property
    def _pods_by_node(self) -> Mapping[str, Sequence[Pod]]:
        by_node = defaultdict(list)
        for pod in self.pods:
            if pod.spec.node_name and not pod.finished:
                by_node[pod.spec.node_name].append(pod)
        return by_node

    @cached_property
    def _succeeded_by_node(self) -> Mapping[str, Sequence[Pod]]:
        by_node = defaultdict(list)
        for pod in self.pods:
            if pod.status.phase == "Succeeded":
                by_node[pod.spec.node_name].append(pod)
        return by_node
