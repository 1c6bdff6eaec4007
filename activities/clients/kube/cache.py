"""The informers of every kind that decisions read, and the one snapshot that is made of them."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.informer import Informer, OptionalInformer
from domain.apis.core import ConfigMap, Node
from domain.apis.pod import Pod
from domain.cloudprovider.instance_types import Catalog
from domain.scheduling.features import prepared
from domain.state.cluster import Cluster
from domain.state.failures import Chore, backing_off, subject_of
from domain.state.gates import CAPACITY_BUFFER, DRA, NODE_OVERLAY, PREDICTION, Gates
from domain.state.learned import STATE_NAME, State

# By the field of `Cluster` that they fill, the kinds that no step asks the cache for by name.
_OTHER_KINDS: dict[str, tuple[kinds.Kind[Any], ...]] = {
    "daemon_sets": (kinds.DAEMON_SETS,),
    "deployments": (kinds.DEPLOYMENTS,),
    "pdbs": (kinds.PDBS,),
    "limit_ranges": (kinds.LIMIT_RANGES,),
    "runtime_classes": (kinds.RUNTIME_CLASSES,),
    "volumes": (kinds.VOLUMES,),
    "storage_classes": (kinds.STORAGE_CLASSES,),
    "csi_nodes": (kinds.CSI_NODES,),
    "services": (kinds.SERVICES,),
    "autoscalers": (kinds.AUTOSCALERS,),
    "pod_owners": (kinds.REPLICA_SETS, kinds.JOBS),
    "device_classes": (kinds.DEVICE_CLASSES,),
    "resource_claims": (kinds.RESOURCE_CLAIMS,),
    "resource_claim_templates": (kinds.CLAIM_TEMPLATES,),
    "buffers": (kinds.BUFFERS,),
    "pod_templates": (kinds.POD_TEMPLATES,),
    "scalables": kinds.WORKLOADS,
}
# With its gate off a kind is never asked for, and so needs no permission.
_GATED: dict[str, tuple[kinds.Kind[Any], ...]] = {
    NODE_OVERLAY: (kinds.OVERLAYS,),
    PREDICTION: (kinds.AUTOSCALERS, kinds.REPLICA_SETS, kinds.JOBS),
    DRA: (kinds.DEVICE_CLASSES, kinds.RESOURCE_CLAIMS, kinds.CLAIM_TEMPLATES, kinds.RESOURCE_SLICES),
    CAPACITY_BUFFER: (kinds.BUFFERS, kinds.POD_TEMPLATES, *kinds.WORKLOADS),
}


def _absence(kind: kinds.Kind[Any], gate: str) -> str:
    if gate == DRA:
        return (
            f"The cluster does not serve {kind.api_version}, which came with Kubernetes 1.34, "
            f"so no node is bought for a pod with a resource claim, even with {DRA}"
        )
    return (
        f"The cluster does not serve {kind.name} of {kind.api_version}, "
        f"so the feature gate {gate} finds none until that CRD is installed"
    )


class ClusterCache:
    def __init__(
        self, kube: KubeClient, system_namespace: str, gates: Gates, crd_period: timedelta = timedelta(minutes=1)
    ) -> None:
        self.gates = gates
        self.informers: list[Informer[Any]] = []

        def informer(kind: kinds.Kind[kinds.T], **selection: str) -> Informer[kinds.T]:
            gate = next((gate for gate, gated in _GATED.items() if kind in gated), None)
            made = (
                OptionalInformer(kube, kind, crd_period, _absence(kind, gate))
                if gate
                else Informer(kube, kind, **selection)
            )
            self.informers += [made] if gate is None or gate in gates else []
            return made

        self.node_classes = informer(kinds.NODE_CLASSES)
        self.node_pools = informer(kinds.NODE_POOLS)
        self.node_claims = informer(kinds.NODE_CLAIMS)
        self.nodes = informer(kinds.NODES)
        self.pods = informer(kinds.PODS)
        self.namespaces = informer(kinds.NAMESPACES)
        self.pvcs = informer(kinds.PVCS)
        self.attachments = informer(kinds.VOLUME_ATTACHMENTS)
        self.overlays = informer(kinds.OVERLAYS)
        self.resource_slices = informer(kinds.RESOURCE_SLICES)
        self.state_map = informer(kinds.CONFIG_MAPS, namespace=system_namespace, name=STATE_NAME)
        self._others = {field: list(map(informer, its)) for field, its in _OTHER_KINDS.items()}
        self._by_kind = {each.kind: each for each in self.informers}
        self.state = self._stored = State()
        self._unsaved: Mapping[str, object] = {}
        self._pod_event_times: dict[str, datetime] = {}
        self.state_map.on_change(self._note_state)
        self.pods.on_change(self._note_pod_event)
        self.nodes.on_change(self._forget_node)

    @property
    def current(self) -> bool:
        return all(each.current for each in self.informers)

    @property
    def notes(self) -> list[str]:
        """Says what the snapshot lacks: objects that cannot be read, and kinds that the cluster does not serve."""
        unreadable = (str(error) for each in self.informers for error in each.unreadable.values())
        absent = (each.absence for each in self.informers if isinstance(each, OptionalInformer) and not each.served)
        return [*unreadable, *dict.fromkeys(absent)]

    def still_has(self, subject: str) -> bool:
        """False if the subject of a failure is a Kubernetes object that has gone."""
        kind, _, key = subject.partition("/")
        informer = next((each for each in self.informers if each.kind.name.lower() == kind), None)
        return informer is None or key in informer.objects or key in informer.unreadable

    def assume(self, unsaved: Mapping[str, object]) -> None:
        """Lets these fields of the state stand in for the stored ones, which could not be updated."""
        self._unsaved = unsaved
        self.state = self._stored.model_copy(update=unsaved)

    def observe(self, kind: kinds.Kind[kinds.T], fresh: kinds.T) -> None:
        if informer := self._by_kind.get(kind):
            informer.observe(fresh)

    async def load(self) -> None:
        """Lists everything once, which is enough for a command that looks and leaves."""
        for outcome in await asyncio.gather(*(each.relist() for each in self.informers), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def follow(self) -> None:
        await asyncio.gather(*(each.follow() for each in self.informers))

    def snapshot(self, catalog: Catalog) -> Cluster:
        """Returns the cluster as decisions see it: with what has been learned, and with what its gates change."""
        others: dict[str, Any] = {
            field: [each for informer in informers for each in informer.objects.values()]
            for field, informers in self._others.items()
        }
        now = datetime.now(UTC)
        set_aside = backing_off(self.state.failures, Chore.PLAN, now)
        pods = list(self.pods.objects.values())
        cluster = Cluster(
            now=now,
            catalog=catalog,
            gates=self.gates,
            node_classes=list(self.node_classes.objects.values()),
            node_pools=[pool for pool in self.node_pools.objects.values() if pool.ours],
            node_claims=[claim for claim in self.node_claims.objects.values() if claim.ours],
            nodes=list(self.nodes.objects.values()),
            pods=[pod for pod in pods if pod.spec.node_name or subject_of(pod) not in set_aside] if set_aside else pods,
            namespaces=list(self.namespaces.objects.values()),
            pvcs=list(self.pvcs.objects.values()),
            overlays=list(self.overlays.objects.values()),
            resource_slices=list(self.resource_slices.objects.values()),
            pod_event_times=dict(self._pod_event_times),
            **others,
        )
        return prepared(cluster, self.state)

    def _note_state(self, _: ConfigMap | None, new: ConfigMap | None) -> None:
        self._stored = State.from_config_map(new)
        self.assume(self._unsaved)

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
