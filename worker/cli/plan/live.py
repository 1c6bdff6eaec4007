"""`--live`: the running cluster, with the prices, settings and memory that its worker plans with."""

import asyncio

from activities.clients.kube.cache import ClusterCache
from domain.apis.storage import PersistentVolume
from domain.manifests.inventory import Inventory
from domain.manifests.models import DeclaredVolume
from worker.cli.plan.planning import StartingPoint
from worker.cli.session import open_session


def read_live() -> StartingPoint:
    return asyncio.run(_read())


async def _read() -> StartingPoint:
    async with open_session(temporal="unused") as session:
        cache, worker_config = await session.watched()
    pauses = cache.state.pauses
    notes = [*session.notes, *(f"Planned as if it were over: {pause}." for pause in pauses)]
    return StartingPoint(
        inventory=_inventory(cache),
        catalog=worker_config.catalog,
        # A pause is how one makes time to preview an edit, so it must not blank the preview.
        state=cache.state.model_copy(update={"pauses": ()}),
        gates=frozenset(worker_config.gates),
        options=worker_config.options,
        notes=notes,
    )


def _inventory(cache: ClusterCache) -> Inventory:
    inventory = Inventory()
    for informer in cache.informers:
        for found in informer.objects.values():
            declared = DeclaredVolume.model_validate(found.to_wire()) if isinstance(found, PersistentVolume) else found
            inventory.add(declared, "the cluster")
    return inventory
