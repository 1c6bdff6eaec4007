"""Turns what the watches see into signals. A signal only says "look again": the workflow reads the facts itself."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

import structlog
from temporalio.service import RPCError

from activities import contract
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.temporal import WorkflowClient
from activities.cloudprovider.catalog import CatalogSource
from activities.disruption.search import starts_waiting
from activities.housekeeping.resumption import WorkResumer
from domain.apis import names
from domain.apis.core import ConfigMap, Node
from domain.apis.decision import decision_of, is_moving
from domain.apis.devices import ResourceSlice
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import KubeObject
from domain.apis.migration import migrating_pools, stage_of
from domain.apis.names import EXPIRY
from domain.apis.nodeclaim import DRIFTED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.taints import is_platform_boot_taint
from domain.nodeclaim.recycling import RECYCLED
from domain.state.learned import State
from domain.state.timing import Timing
from worker.runtime.supervisor import Supervisor

log = structlog.get_logger()

# The first signal goes at once. Those that follow it this closely become one.
_GATHER_SECONDS = 0.2
_MOST_AT_ONCE = 20
_WAKING_ANNOTATIONS = (
    names.RETIRING,
    names.PAUSED,
    names.SIGNALLED_PAUSE,
    names.DECISION,
    names.MOVING,
    names.DELETE_LOCK,
    names.TERMINATION_TIMESTAMP,
)


@dataclass
class WatchSignaler:
    _cache: ClusterCache
    _source: CatalogSource
    _workflows: WorkflowClient
    _resumer: WorkResumer
    _supervisor: Supervisor
    _timing: Timing

    def __post_init__(self) -> None:
        self._running = False
        self._due: set[tuple[str, str]] = set()
        self._senders: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._claim_by_node: dict[str, str] = {}
        self._cache.pods.on_change(self._on_pod)
        self._cache.nodes.on_change(self._on_node)
        self._cache.node_claims.on_change(self._on_claim)
        self._cache.node_pools.on_change(self._on_pool)
        self._cache.node_classes.on_change(self._on_configuration)
        self._cache.overlays.on_change(self._on_configuration)
        self._cache.resource_slices.on_change(self._on_slice)
        self._cache.state_map.on_change(self._on_state)

    async def run(self) -> None:
        """Sends signals until it is cancelled. Before and after that, changes are only indexed."""
        self._running, timing = True, self._timing
        try:
            # Anything may have changed while no worker led.
            for claim in self._cache.node_claims.objects.values():
                self._on_claim(None, claim)
            await asyncio.gather(
                self._signal_any_change(contract.SCHEDULING, min(timing.provisioning_period, timing.disruption_period)),
                self._signal_any_change(contract.HOUSEKEEPING, timing.status_period),
            )
        finally:
            self._running = False
            for sender in list(self._senders.values()):
                sender.cancel()
            self._senders.clear()

    async def _signal_any_change(self, workflow_id: str, period: timedelta) -> None:
        """Wakes a standing workflow at most once a period for the changes that are not urgent enough for their own."""
        signalled = None
        while True:
            seen = sum(each.changes for each in self._cache.informers), self._source.catalog
            if seen != signalled:
                self._send(workflow_id)
            signalled = seen
            await asyncio.sleep(period.total_seconds())

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if starts_waiting(old, new):
            self._send(contract.SCHEDULING, contract.PODS_PENDING)
        if old and new is None:
            claim = self._cache.node_claims.objects.get(self._claim_by_node.get(old.spec.node_name, ""))
            # While its decision moves the pods, a node's own drain only waits.
            if claim and claim.leaving and not is_moving(claim):
                self._send(contract.claim_workflow_id(claim.name))

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if stage_of(old) is not stage_of(new):
            self._wake_migrations()
            self._send(contract.SCHEDULING)
        name = node and (self._claim_by_node.get(node.name) or self._claim_by_node.get(node.spec.provider_id))
        claim = self._cache.node_claims.objects.get(name or "")
        if claim and _node_signs(old, claim) != _node_signs(new, claim):
            self._send(contract.claim_workflow_id(claim.name))

    def _on_slice(self, _: ResourceSlice | None, new: ResourceSlice | None) -> None:
        claim = self._cache.node_claims.objects.get(self._claim_by_node.get(new.spec.node_name, "")) if new else None
        if claim and not claim.initialized:
            self._send(contract.claim_workflow_id(claim.name))

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        claim = new or old
        if claim is None or not claim.ours:
            return
        self._index(old, new)
        if new and _claim_signs(old) != _claim_signs(new):
            self._send(contract.claim_workflow_id(claim.name))
        if _progress(old) != _progress(new):
            for decision in filter(None, [decision_of(claim)]):
                self._send(contract.decision_workflow_id(decision.id))
            self._wake_migrations()
            if new is None or new.leaving:
                self._send(contract.SCHEDULING)

    def _on_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        self._on_configuration(old, new)
        pool = new or old
        # Either may be all that keeps an expired node.
        if pool and any(_annotation(old, key) != _annotation(new, key) for key in (names.PAUSED, EXPIRY)):
            self._wake_for_pause(pool.name)

    def _on_configuration(self, old: KubeObject | None, new: KubeObject | None) -> None:
        before, after = (each and (each.metadata.generation, each.deleting) for each in (old, new))
        if before != after:
            self._send(contract.SCHEDULING)
            self._send(contract.HOUSEKEEPING)

    def _on_state(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        for pause in set(State.from_config_map(old).pauses) ^ set(State.from_config_map(new).pauses):
            self._wake_for_pause(pause.node_pool)

    def _wake_migrations(self) -> None:
        for lke_pool in migrating_pools(self._cache.nodes.objects.values()):
            self._send(contract.migration_workflow_id(lke_pool))

    def _wake_for_pause(self, pool_name: str) -> None:
        self._wake_migrations()
        self._send(contract.SCHEDULING)
        for claim in self._cache.node_claims.objects.values():
            if claim.ours and pool_name in ("", claim.pool_name):
                self._send(contract.claim_workflow_id(claim.name))
                if decision := decision_of(claim):
                    self._send(contract.decision_workflow_id(decision.id))

    def _index(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        for key in _node_keys(old):
            self._claim_by_node.pop(key, None)
        if new:
            self._claim_by_node.update(dict.fromkeys(_node_keys(new), new.name))

    def _send(self, workflow_id: str, signal: str = contract.CHANGED) -> None:
        key = workflow_id, signal
        if self._running:
            self._due.add(key)
            if key not in self._senders:
                self._senders[key] = asyncio.create_task(self._deliver(key))

    async def _deliver(self, key: tuple[str, str]) -> None:
        try:
            while key in self._due:
                async with self._slots:
                    self._due.discard(key)
                    delivered = await self._signal(*key)
                if not delivered:
                    self._due.add(key)
                await asyncio.sleep(_GATHER_SECONDS if delivered else self._timing.poll.total_seconds())
        finally:
            self._senders.pop(key, None)

    async def _signal(self, workflow_id: str, signal: str) -> bool:
        kind, _, name = workflow_id.partition("/")
        try:
            if kind == contract.NODE_CLAIM:
                await self._resumer.wake_or_start(name)
            elif kind == contract.MIGRATION:
                await self._resumer.wake_or_start_migration(name)
            elif not await self._workflows.signal(workflow_id, signal) and not name:
                self._supervisor.check_soon()
        except (RPCError, KubeError) as error:
            log.debug("signal will be retried", workflow=workflow_id, error=str(error))
            self._supervisor.check_soon()
            return False
        return True


def _annotation(about: KubeObject | None, key: str) -> str | None:
    return about.annotations.get(key) if about else None


def _node_keys(claim: NodeClaim | None) -> list[str]:
    keys = (claim.status.node_name, expected_node_name(claim), claim.status.provider_id) if claim else ()
    return [key for key in keys if key]


def _node_signs(node: Node | None, claim: NodeClaim) -> object:
    """Returns what the claim's workflow waits on. A node in service is of interest only when it is deleted."""
    if node is None:
        return None
    if claim.initialized and not claim.leaving:
        return node.deleting
    # Boot taints come and go many times within seconds, and it matters only when the last has gone.
    declared = {each.identity for each in claim.spec.taints}
    others = [each for each in node.spec.taints if not is_platform_boot_taint(each) or each.identity in declared]
    booting = len(others) < len(node.spec.taints)
    return node.deleting, node.spec.provider_id, node.ready, booting, others, dict(node.status.allocatable)


def _claim_signs(claim: NodeClaim | None) -> object:
    if claim is None:
        return None
    # The sweep, too, can find that LKE has replaced the machine.
    recycled = any(condition.reason == RECYCLED for condition in claim.status.conditions)
    drifted = claim.status.condition(DRIFTED)
    return (
        claim.deleting,
        recycled,
        drifted and drifted.message,
        list(map(claim.annotations.get, _WAKING_ANNOTATIONS)),
    )


def _progress(claim: NodeClaim | None) -> object:
    """Returns what a decision, and provisioning, wait on."""
    if claim is None:
        return None
    paused = names.PAUSED in claim.annotations, names.SIGNALLED_PAUSE in claim.annotations
    return claim.initialized, claim.leaving, paused
