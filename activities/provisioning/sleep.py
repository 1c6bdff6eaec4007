"""Starts and calls off the drains of sleeping pools' nodes. Each node's own workflow does the draining."""

from dataclasses import dataclass
from functools import partial

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.cluster import ClusterReader
from domain.apis import names
from domain.apis.launch_check import is_launch_check
from domain.apis.meta import Json
from domain.apis.nodeclaim import SLEEP, NodeClaim
from domain.apis.patches import annotations_patch
from domain.disruption.sleep import kept_awake, sleep_changes
from domain.scheduling.sleep_records import sleep_records
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.learned import STATE_NAME, State
from domain.state.sleep import sleep_of


@dataclass
class SleepStep:
    _kube: KubeClient
    _reader: ClusterReader
    _events: EventRecorder
    _failures: Failures

    async def run(self, cluster: Cluster) -> bool:
        """Returns whether it tried to change a claim, so that the snapshot is out of date."""
        draining = any(claim.going_to_sleep for claim in cluster.node_claims)
        if not (cluster.sleep_records or self._reader.state.sleep or draining):
            return False
        changes = sleep_changes(cluster, cluster.pauses)
        for claim in changes.call_off:
            await self._failures.attempt(claim, Chore.SCALE_DOWN, partial(self._call_off, claim))
        # A launch check's do-not-disrupt protects it only once it has a Node.
        due = [claim for claim in changes.drain if not is_launch_check(claim)]
        # Once the nodes are drained, only the record says whose the pending pods are.
        for claim in due if await self._remember(cluster) else ():
            await self._failures.attempt(claim, Chore.SCALE_DOWN, partial(self._start_drain, claim, cluster))
        for claim, kept in kept_awake(cluster, cluster.pauses):
            self._tell(claim, "DisruptionBlocked", f"Kept awake while its NodePool sleeps: {kept.why}")
        return bool(due or changes.call_off)

    async def _remember(self, cluster: Cluster) -> bool:
        def updated(state: State) -> State:
            return state.model_copy(update={"sleep": sleep_records(state.sleep, cluster)})

        if cluster.sleep_records == self._reader.state.sleep:
            return True
        write = partial(self._reader.update_state, updated)
        return await self._failures.attempt(f"ConfigMap {STATE_NAME}", Chore.SCALE_DOWN, write)

    async def _start_drain(self, claim: NodeClaim, cluster: Cluster) -> None:
        def retire(current: NodeClaim) -> Json:
            return {} if current.leaving else annotations_patch(current, {names.RETIRING: SLEEP})

        await self._kube.update(kinds.NODE_CLAIMS, claim, retire)
        sleep = sleep_of(cluster.node_pool(claim.pool_name), cluster)
        self._tell(claim, "DisruptionTerminating", f"Disrupting: {sleep}")

    async def _call_off(self, claim: NodeClaim) -> None:
        def keep(current: NodeClaim) -> Json:
            return annotations_patch(current, {names.RETIRING: None}) if current.going_to_sleep else {}

        await self._kube.update(kinds.NODE_CLAIMS, claim, keep)

    def _tell(self, claim: NodeClaim, reason: str, message: str) -> None:
        for about in (claim, self._reader.cached_node_of(claim)):
            self._events.normal(about, reason, message)
