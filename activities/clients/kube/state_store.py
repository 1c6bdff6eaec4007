"""Reads and compare-and-set writes of Tenon's two ConfigMaps."""

import asyncio
from collections.abc import Callable

from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.kinds import CONFIG_MAPS
from domain.apis.nodepool import NodePool
from domain.state.breakers import PoolHealth
from domain.state.cluster import Cluster
from domain.state.learned import STATE_NAME, State
from domain.state.options import WORKER_CONFIG_NAME, WorkerConfig

_CONFLICT_RETRIES = 8


class StateStore:
    def __init__(self, kube: KubeClient, namespace: str) -> None:
        self._kube = kube
        self._namespace = namespace
        self._key = f"{namespace}/{STATE_NAME}"
        # Writers in one process queue up rather than collide.
        self._writing = asyncio.Lock()

    async def read(self) -> State:
        return State.from_config_map(await self._kube.get(CONFIG_MAPS, self._key))

    async def publish(self, worker_config: WorkerConfig) -> None:
        data = worker_config.to_data()
        manifest = {"metadata": {"name": WORKER_CONFIG_NAME, "namespace": self._namespace}, "data": data}
        stored = await self._kube.get(CONFIG_MAPS, f"{self._namespace}/{WORKER_CONFIG_NAME}")
        if stored is None:
            await self._kube.create(CONFIG_MAPS, manifest)
        elif stored.data != data:
            await self._kube.patch(CONFIG_MAPS, stored, {"data": data})

    async def update(self, change: Callable[[State], State]) -> State:
        async with self._writing:
            for _ in range(_CONFLICT_RETRIES):
                stored = await self._kube.get(CONFIG_MAPS, self._key)
                before = State.from_config_map(stored)
                after = change(before)
                data = after.changed_data(before)
                if not data:
                    return after
                manifest = {"metadata": {"name": STATE_NAME, "namespace": self._namespace}, "data": data}
                if stored is None and await self._kube.create(CONFIG_MAPS, manifest):
                    return after
                if stored is not None and await self._kube.patch(CONFIG_MAPS, stored, {"data": data}):
                    return after
        raise KubeError(409, f"ConfigMap {self._key} keeps changing")

    async def update_health(self, pool_name: str, cluster: Cluster, change: Callable[[PoolHealth], PoolHealth]) -> None:
        def updated(state: State, pool: NodePool) -> State:
            before = state.health_of(pool, cluster)
            return state if (after := change(before)) == before else state.with_health(pool_name, after)

        if pool := cluster.node_pool(pool_name):
            await self.update(lambda state: updated(state, pool))
