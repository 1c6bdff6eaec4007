"""Every watch that planning reads, and the snapshot made of them."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.informer import Informer, OptionalInformer
from domain.apis.core import Node
from domain.apis.pod import Pod
from domain.cloudprovider.instance_types import Catalog
from domain.state.cluster import Cluster
from domain.state.gates import CAPACITY_BUFFER, DRA, NODE_OVERLAY, PREDICTION, Gates
from domain.state.learned import STATE_NAME, State


class ClusterCache:
    def __init__(
        self, kube: KubeClient, system_namespace: str, gates: Gates, crd_period: timedelta = timedelta(minutes=1)
    ) -> None:
        self.node_classes = Informer(kube, kinds.NODE_CLASSES)
        self.node_pools = Informer(kube, kinds.NODE_POOLS)
        self.node_claims = Informer(kube, kinds.NODE_CLAIMS)
        self.nodes = Informer(kube, kinds.NODES)
        self.pods = Informer(kube, kinds.PODS)
        self.daemon_sets = Informer(kube, kinds.DAEMON_SETS)
        self.deployments = Informer(kube, kinds.DEPLOYMENTS)
        self.pdbs = Informer(kube, kinds.PDBS)
        self.namespaces = Informer(kube, kinds.NAMESPACES)
        self.limit_ranges = Informer(kube, kinds.LIMIT_RANGES)
        self.runtime_classes = Informer(kube, kinds.RUNTIME_CLASSES)
        self.pvcs = Informer(kube, kinds.PVCS)
        self.volumes = Informer(kube, kinds.VOLUMES)
        self.storage_classes = Informer(kube, kinds.STORAGE_CLASSES)
        self.csi_nodes = Informer(kube, kinds.CSI_NODES)
        self.services = Informer(kube, kinds.SERVICES)
        self.attachments = Informer(kube, kinds.VOLUME_ATTACHMENTS)
        self.state_map = Informer(
            kube, kinds.CONFIG_MAPS, namespace=system_namespace, fields=f"metadata.name={STATE_NAME}"
        )
        self.watches: list[Informer[Any]] = [each for each in vars(self).values() if isinstance(each, Informer)]

        def gated(kind: kinds.Kind[kinds.T], gate: str) -> Informer[kinds.T]:
            """With its gate off a kind is never asked for, and so needs no permission."""
            watch = OptionalInformer(kube, kind, crd_period)
            if gate in gates:
                self.watches.append(watch)
            return watch

        self.overlays = gated(kinds.OVERLAYS, NODE_OVERLAY)
        self.autoscalers = gated(kinds.AUTOSCALERS, PREDICTION)
        self.replica_sets = gated(kinds.REPLICA_SETS, PREDICTION)
        self.jobs = gated(kinds.JOBS, PREDICTION)
        self.device_classes = gated(kinds.DEVICE_CLASSES, DRA)
        self.resource_claims = gated(kinds.RESOURCE_CLAIMS, DRA)
        self.resource_claim_templates = gated(kinds.CLAIM_TEMPLATES, DRA)
        self.resource_slices = gated(kinds.RESOURCE_SLICES, DRA)
        self.buffers = gated(kinds.BUFFERS, CAPACITY_BUFFER)
        self.pod_templates = gated(kinds.POD_TEMPLATES, CAPACITY_BUFFER)
        self.scalables = [gated(kind, CAPACITY_BUFFER) for kind in kinds.WORKLOADS]
        self.state = State()
        self._pod_event_times: dict[str, datetime] = {}
        self.state_map.on_change(lambda _, new: setattr(self, "state", State.from_config_map(new)))
        self.pods.on_change(self._note_pod_event)
        self.nodes.on_change(self._forget_node)

    @property
    def current(self) -> bool:
        return all(watch.current for watch in self.watches)

    async def load(self) -> None:
        """Lists everything once. Enough for a command that looks and leaves."""
        outcomes = await asyncio.gather(*(watch.relist() for watch in self.watches), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self.watches:
                tasks.create_task(watch.follow())

    def snapshot(self, catalog: Catalog, gates: Gates = frozenset()) -> Cluster:
        return Cluster(
            now=datetime.now(UTC),
            catalog=catalog,
            gates=gates,
            node_classes=list(self.node_classes.objects.values()),
            node_pools=[pool for pool in self.node_pools.objects.values() if pool.ours],
            node_claims=[claim for claim in self.node_claims.objects.values() if claim.ours],
            nodes=list(self.nodes.objects.values()),
            pods=list(self.pods.objects.values()),
            daemon_sets=list(self.daemon_sets.objects.values()),
            deployments=list(self.deployments.objects.values()),
            pdbs=list(self.pdbs.objects.values()),
            namespaces=list(self.namespaces.objects.values()),
            limit_ranges=list(self.limit_ranges.objects.values()),
            runtime_classes=list(self.runtime_classes.objects.values()),
            pvcs=list(self.pvcs.objects.values()),
            volumes=list(self.volumes.objects.values()),
            storage_classes=list(self.storage_classes.objects.values()),
            csi_nodes=list(self.csi_nodes.objects.values()),
            services=list(self.services.objects.values()),
            overlays=list(self.overlays.objects.values()),
            autoscalers=list(self.autoscalers.objects.values()),
            pod_owners=[*self.replica_sets.objects.values(), *self.jobs.objects.values()],
            device_classes=list(self.device_classes.objects.values()),
            resource_claims=list(self.resource_claims.objects.values()),
            resource_claim_templates=list(self.resource_claim_templates.objects.values()),
            resource_slices=list(self.resource_slices.objects.values()),
            buffers=list(self.buffers.objects.values()),
            pod_templates=list(self.pod_templates.objects.values()),
            scalables=[each for watch in self.scalables for each in watch.objects.values()],
            pod_event_times=dict(self._pod_event_times),
        )

    def _note_pod_event(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or pod.belongs_to_node or pod.spec.node_name not in self.nodes.objects:
            return
        if _occupies(old) == _occupies(new):
            return
        happened = datetime.now(UTC)
        if old is None and new is not None:
            # The first list shows every pod as new, so it is the time of its binding that counts.
            happened = new.status.true_since("PodScheduled") or new.metadata.creation_timestamp or happened
        known = self._pod_event_times.get(pod.spec.node_name, happened)
        self._pod_event_times[pod.spec.node_name] = max(known, happened)

    def _forget_node(self, old: Node | None, new: Node | None) -> None:
        if old and new is None:
            self._pod_event_times.pop(old.name, None)


def _occupies(pod: Pod | None) -> bool:
    return pod is not None and pod.active and bool(pod.spec.node_name)
