"""Reads and compare-and-set writes of Tenon's two ConfigMaps."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass

from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.kinds import CONFIG_MAPS
from domain.apis.core import ConfigMap
from domain.apis.nodepool import NodePool
from domain.state.breakers import PoolHealth
from domain.state.cluster import Cluster
from domain.state.learned import STATE_NAME, State
from domain.state.options import WORKER_CONFIG_NAME, WorkerConfig

_CONFLICT_RETRIES = 8
# What stops Tenon from buying in a loop, and so must count even while it cannot be written.
_KEPT_WHILE_REFUSED = ("avoided", "pool_health", "abandoned")
_INSTALLATION_KEYS = ("cluster", "temporalAddress", "temporalNamespace")

Unsaved = Mapping[str, object]


@dataclass(frozen=True)
class Installation:
    """Which cluster a worker serves and where its Temporal is, so that the commands need not be told."""

    cluster: str = ""
    temporal_address: str = ""
    temporal_namespace: str = ""

    @classmethod
    def from_config_map(cls, config_map: ConfigMap | None) -> "Installation":
        return cls(*(config_map.data.get(key, "") for key in _INSTALLATION_KEYS)) if config_map else cls()

    def to_data(self) -> dict[str, str]:
        return {key: value for key, value in zip(_INSTALLATION_KEYS, astuple(self), strict=True) if value}


class StateStore:
    def __init__(
        self, kube: KubeClient, namespace: str, on_unsaved: Callable[[Unsaved], None] = lambda _: None
    ) -> None:
        self._kube, self._on_unsaved = kube, on_unsaved
        self._unsaved: Unsaved = {}
        self.installation = Installation()
        self._namespace = namespace
        self._key = f"{namespace}/{STATE_NAME}"
        # Writers in one process queue up rather than collide.
        self._writing = asyncio.Lock()

    async def read(self) -> State:
        return State.from_config_map(await self._kube.get(CONFIG_MAPS, self._key))

    async def publish(self, worker_config: WorkerConfig) -> None:
        data = worker_config.to_data() | self.installation.to_data()
        manifest = {"metadata": {"name": WORKER_CONFIG_NAME, "namespace": self._namespace}, "data": data}
        stored = await self._kube.get(CONFIG_MAPS, f"{self._namespace}/{WORKER_CONFIG_NAME}")
        if stored is None:
            await self._kube.create(CONFIG_MAPS, manifest)
        elif stored.data != data:
            await self._kube.patch(CONFIG_MAPS, stored, {"data": data})

    async def update(self, change: Callable[[State], State]) -> State:
        """Writes the change, together with what earlier calls could not write."""
        async with self._writing:
            for _ in range(_CONFLICT_RETRIES):
                stored = await self._kube.get(CONFIG_MAPS, self._key)
                before = State.from_config_map(stored)
                after = change(before.model_copy(update=self._unsaved))
                try:
                    if await self._write(stored, after.changed_data(before)):
                        self._keep({})
                        return after
                except KubeError:
                    changed = (key for key in _KEPT_WHILE_REFUSED if getattr(after, key) != getattr(before, key))
                    self._keep({key: getattr(after, key) for key in changed})
                    raise
        raise KubeError(409, f"ConfigMap {self._key} keeps changing")

    async def update_health(self, pool_name: str, cluster: Cluster, change: Callable[[PoolHealth], PoolHealth]) -> None:
        def updated(state: State, pool: NodePool) -> State:
            before = state.health_of(pool, cluster)
            return state if (after := change(before)) == before else state.with_health(pool_name, after)

        if pool := cluster.node_pool(pool_name):
            await self.update(lambda state: updated(state, pool))

    async def _write(self, stored: ConfigMap | None, data: Mapping[str, str]) -> bool:
        """Returns False if another writer came first."""
        if not data:
            return True
        if stored is None:
            manifest = {"metadata": {"name": STATE_NAME, "namespace": self._namespace}, "data": data}
            return bool(await self._kube.create(CONFIG_MAPS, manifest))
        return bool(await self._kube.patch(CONFIG_MAPS, stored, {"data": data}))

    def _keep(self, unsaved: Unsaved) -> None:
        self._unsaved = unsaved
        self._on_unsaved(unsaved)
