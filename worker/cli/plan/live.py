"""`--live`: the running cluster, with the prices, settings and memory that its worker plans with."""

import asyncio

from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.kube.kinds import Kind
from domain.apis.storage import PersistentVolume
from domain.manifests.inventory import Inventory
from domain.manifests.models import DeclaredVolume, HorizontalPodAutoscaler
from worker.cli.plan.planning import StartingPoint
from worker.cli.session import Session, open_session

_AUTOSCALERS = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", HorizontalPodAutoscaler)


def read_live(*, autoscalers: bool = False) -> StartingPoint:
    """Reads the cluster. HorizontalPodAutoscalers, which the worker does not watch, matter only to workloads' files."""
    return asyncio.run(_read(autoscalers))


async def _read(autoscalers: bool) -> StartingPoint:
    async with open_session(temporal="unused") as session:
        cache, worker_config = await session.watched()
        inventory = _inventory(cache)
        if autoscalers:
            await add_autoscalers(session, inventory)
    pauses = cache.state.pauses
    notes = [*session.notes, *(f"Planned as if it were over: {pause}." for pause in pauses)]
    return StartingPoint(
        inventory=inventory,
        catalog=worker_config.catalog,
        # A pause is how one makes time to preview an edit, so it must not blank the preview.
        state=cache.state.model_copy(update={"pauses": ()}),
        gates=frozenset(worker_config.gates),
        options=worker_config.options,
        notes=notes,
    )


async def add_autoscalers(session: Session, inventory: Inventory) -> None:
    try:
        for each in (await session.kube.list(_AUTOSCALERS)).items:
            inventory.add(each, "the cluster")
    except KubeError as error:
        if error.is_transient:
            raise
        session.notes.append(f"The cluster's HorizontalPodAutoscalers are left out, as they cannot be read: {error}")


def _inventory(cache: ClusterCache) -> Inventory:
    inventory = Inventory()
    for informer in cache.informers:
        for found in informer.objects.values():
            declared = DeclaredVolume.model_validate(found.to_wire()) if isinstance(found, PersistentVolume) else found
            inventory.add(declared, "the cluster")
    return inventory
