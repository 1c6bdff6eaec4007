"""From files to a report, by the worker's own scheduler."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from domain.catalog.instance_types import Catalog
from domain.catalog.recorded import RECORDED_ON, recorded_plans
from domain.cluster import Cluster
from domain.disruption.preview import SURPLUS, preview
from domain.manifests.assembly import Assembly, assemble, region_of
from domain.manifests.documents import ManifestError
from domain.manifests.inventory import Inventory, take_inventory
from domain.scheduling.provisioning import plan_provisioning
from domain.state import State
from worker.errors import UserError
from worker.plan.catalog_file import read_plans
from worker.plan.crds import crd_of
from worker.plan.files import InputReader, source_name
from worker.plan.printable import printable
from worker.plan.report import Report, report_of
from worker.settings import PlanningSettings


@dataclass(frozen=True)
class PlanRequest:
    paths: Sequence[str]
    catalog: str | None = None
    region: str | None = None
    max_nodes: int | None = None
    disrupt: bool = False


def make_plan(request: PlanRequest, settings: PlanningSettings) -> Report:
    try:
        assembly = _read_cluster(request, settings)
    except (ManifestError, UserError) as error:
        raise UserError(printable(str(error))) from None
    cluster, options = assembly.cluster, settings.scheduling_options(max_nodes=request.max_nodes)
    if request.disrupt:
        change = preview(cluster, State(), options)
        return report_of(cluster, change.result, change.removed, [*assembly.notes, *_unclaimed(cluster)])
    result = plan_provisioning(cluster, options)
    return report_of(cluster, result, dict.fromkeys(result.surplus_claims, SURPLUS), assembly.notes)


def _unclaimed(cluster: Cluster) -> Iterator[str]:
    if unclaimed := [node.name for node in cluster.nodes if cluster.claim_of(node.name) is None]:
        yield f"Nodes with no NodeClaim in the input are never removed: {len(unclaimed):,}, such as {unclaimed[0]}."


def _read_cluster(request: PlanRequest, settings: PlanningSettings) -> Assembly:
    reader = InputReader()
    inventory = take_inventory(reader.documents(request.paths), crd_of)
    # Often the sign of a command that failed earlier in a pipe, which must not pass for a cost of nothing.
    if not reader.found_anything:
        raise UserError(f"{', '.join(map(source_name, request.paths))}: is empty; there is nothing to plan")
    chosen_region = settings.region if "region" in settings.model_fields_set else None
    catalog = Catalog(
        plans=read_plans(request.catalog) if request.catalog else recorded_plans(),
        region=request.region or chosen_region or region_of(inventory) or settings.region,
        memory_overhead=settings.vm_memory_overhead_percent,
    )
    assembly = assemble(inventory, catalog, datetime.now(UTC))
    return Assembly(assembly.cluster, [*assembly.notes, *_general_notes(request, inventory), *reader.notes])


def _general_notes(request: PlanRequest, inventory: Inventory) -> Iterator[str]:
    if inventory.skipped:
        yield f"Skipped: {', '.join(f'{kind} ({count:,})' for kind, count in sorted(inventory.skipped.items()))}."
    if not request.catalog:
        yield f"Prices are Linode's list prices of {RECORDED_ON}; --catalog takes newer ones."
