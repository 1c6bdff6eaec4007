"""Lists a running cluster once. It may lack Tenon's CRDs, and the kubeconfig may be refused some kinds."""

import asyncio
from contextlib import suppress
from typing import Any

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from domain.apis.core import ConfigMap
from domain.apis.meta import KubeObject
from domain.apis.storage import PersistentVolume
from domain.manifests.inventory import Inventory
from domain.manifests.models import DeclaredVolume
from domain.savings.usage import PodMetrics
from domain.state.learned import STATE_NAME, State
from domain.state.options import WORKER_CONFIG_NAME, WorkerConfig
from worker.cli.plan.planning import StartingPoint
from worker.cli.session import Session, open_session
from worker.errors import UserError

_ESSENTIAL: tuple[kinds.Kind[Any], ...] = (kinds.NODES, kinds.PODS)
_UNUSED = (kinds.CONFIG_MAPS, kinds.VOLUME_ATTACHMENTS)


class _PodMetricsList(KubeObject):
    items: tuple[PodMetrics, ...] = ()


class _WholeList(kinds.Kind[_PodMetricsList]):
    """Read as one object, since the metrics API gives its lists neither pages nor a resource version."""

    def path(self, key: str) -> str:
        return self.collection()


_POD_METRICS = _WholeList("metrics.k8s.io/v1beta1", "PodMetrics", "pods", _PodMetricsList)


def read_live() -> tuple[StartingPoint, list[PodMetrics]]:
    return asyncio.run(_read())


async def _read() -> tuple[StartingPoint, list[PodMetrics]]:
    async with open_session(temporal="unused") as session:
        settings, kube, inventory = session.settings, session.kube, Inventory()
        worker = WorkerConfig.from_config_map(await _config_map(session, WORKER_CONFIG_NAME))
        gates = frozenset(worker.gates) if worker else settings.gates
        watched = [each.kind for each in ClusterCache(kube, settings.system_namespace, gates).informers]
        refused = []
        for kind in dict.fromkeys((*_ESSENTIAL, *watched)):
            if kind not in _UNUSED and not await _list_into(inventory, kube, kind):
                refused.append(kind.plural)
        notes = []
        if refused:
            notes.append(
                f"The estimate is from partial data, as the kubeconfig may not list {', '.join(refused)}. "
                "It may miss blockers, and room that new nodes need."
            )
        metrics = await _metrics(kube, notes)
        state = State.from_config_map(await _config_map(session, STATE_NAME)) if worker else State()
    start = StartingPoint(
        inventory=inventory,
        catalog=worker.catalog if worker else None,
        state=state.model_copy(update={"pauses": ()}),
        gates=gates,
        options=worker.options if worker else settings.scheduling_options(),
        notes=notes,
    )
    return start, metrics


async def _config_map(session: Session, name: str) -> ConfigMap | None:
    """Returns what a worker has stored. Without it the built-in prices are used, and the notes say so."""
    with suppress(KubeError):
        return await session.kube.get(kinds.CONFIG_MAPS, f"{session.settings.system_namespace}/{name}")
    return None


async def _list_into(inventory: Inventory, kube: KubeClient, kind: kinds.Kind[Any]) -> bool:
    """Adds the objects of a kind, and returns whether the kubeconfig may list it. An unserved kind has none."""
    try:
        listing = await kube.list(kind, on_unreadable=lambda error: inventory.notes.append(f"Left out: {error}."))
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        if kind not in _ESSENTIAL:
            return error.status == 404
        if error.status == 404:
            raise UserError(f"{kube.host} serves no {kind.plural}; point KUBECONFIG at your cluster") from None
        raise UserError(
            f"the kubeconfig may not list the {kind.plural} of the whole cluster, and an estimate needs them; "
            "grant that permission, or name a dump with -f"
        ) from None
    for found in listing.items:
        declared = DeclaredVolume.model_validate(found.to_wire()) if isinstance(found, PersistentVolume) else found
        inventory.add(declared, "the cluster")
    return True


async def _metrics(kube: KubeClient, notes: list[str]) -> list[PodMetrics]:
    try:
        listed = await kube.get(_POD_METRICS, "pods")
    except KubeError as error:
        why = "is not served" if error.status == 404 else f"could not be read ({error})"
        notes.append(f"The metrics API {why}, so requests were not compared with real use.")
        return []
    return list(listed.items) if listed else []
