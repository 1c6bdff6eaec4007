"""Runs the worker's own scheduler on the files, and with `--live` on the cluster too, and returns a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import RECORDED_ON, recorded_types
from domain.disruption.sleep import with_sleep_changes
from domain.explain.left_out import place_outside_node_pools
from domain.explain.notes import cost_of_preferences
from domain.explain.preview import SURPLUS, preview
from domain.explain.why_kept import drain_blocker
from domain.manifests.assembly import Assembly, assemble, region_of
from domain.manifests.edits import edit_in
from domain.manifests.inventory import Inventory, ManifestError, take_inventory
from domain.scheduling.features import prepared
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.gates import Gates
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from worker.cli.output import printable
from worker.cli.plan.comparison import Comparison, compare
from worker.cli.plan.files import InputReader, crd_of, read_instance_types, source_name
from worker.cli.plan.report import Report, report_of
from worker.errors import UserError
from worker.settings import PlanningSettings


@dataclass(frozen=True)
class StartingPoint:
    inventory: Inventory
    catalog: Catalog | None
    state: State
    gates: Gates
    options: SchedulingOptions
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class PlanRequest:
    paths: Sequence[str]
    catalog: str | None = None
    region: str | None = None
    max_nodes: int | None = None
    disrupt: bool = False
    live: bool = False


def make_plan(request: PlanRequest, settings: PlanningSettings) -> tuple[Report, Comparison | None]:
    """Returns the plan and, if the input edits a cluster, how it differs from the plan without the edit."""
    start = _starting_point(request, settings)
    try:
        assembly = _read_cluster(request, settings, start)
        edit = edit_in(start.inventory, assembly.rolled_out, live=request.live)
        unedited = assemble(edit.without, assembly.cluster.catalog, assembly.cluster.now) if edit else None
    except (ManifestError, UserError) as error:
        raise UserError(printable(str(error))) from None
    report = _plan(assembly, request, start)
    return report, compare(edit.objects, report, _plan(unedited, request, start)) if edit and unedited else None


def _plan(assembly: Assembly, request: PlanRequest, start: StartingPoint) -> Report:
    cluster = prepared(replace(assembly.cluster, gates=start.gates), start.state)
    cluster = with_sleep_changes(cluster, cluster.pauses)
    options = start.options if request.max_nodes is None else replace(start.options, max_nodes=request.max_nodes)
    cluster, outside = place_outside_node_pools(cluster, options)
    if request.disrupt:
        # Imported here, as a plain plan in JSON needs no terminal library.
        from worker.cli.plan.progress import disruption_progress

        with disruption_progress() as on_step:
            change = preview(cluster, start.state, options, on_step)
        result, removed, kept, notes = change.result, change.removed, change.kept, list(_unclaimed(cluster))
    else:
        result, kept = plan_provisioning(cluster, options), None
        removed = dict.fromkeys(result.surplus_claims, SURPLUS)
        sleeping = (claim for claim in cluster.node_claims if claim.going_to_sleep)
        removed |= {claim.name: claim.retiring for claim in sleeping if not drain_blocker(claim, cluster, start.state)}
        notes = list(filter(None, [cost_of_preferences(result, cluster, options)]))
    result = replace(result, existing=(*result.existing, *outside))
    report = report_of(cluster, result, removed, [*assembly.notes, *notes])
    moved = report.moved | {pod.key for pod in assembly.replaced_pods}
    return replace(report, kept=kept, skipped=[*assembly.skipped, *report.skipped], moved=moved)


def _starting_point(request: PlanRequest, settings: PlanningSettings) -> StartingPoint:
    if not request.live:
        return StartingPoint(Inventory(), None, State(), settings.gates, settings.scheduling_options())
    # Imported here, as an offline plan would spend longer loading the clients than planning.
    from worker.cli.plan.live import read_live

    return read_live(autoscalers=bool(request.paths))


def _unclaimed(cluster: Cluster) -> Iterator[str]:
    if unclaimed := [node.name for node in cluster.nodes if cluster.claim_of(node.name) is None]:
        yield f"Nodes with no NodeClaim in the input are never removed: {len(unclaimed):,}, such as {unclaimed[0]}."


def _read_cluster(request: PlanRequest, settings: PlanningSettings, start: StartingPoint) -> Assembly:
    reader = InputReader()
    inventory = take_inventory(reader.documents(request.paths), crd_of, start.inventory)
    # Often the sign of a command that failed earlier in a pipe, which must not pass for a cost of nothing.
    if request.paths and not reader.found_anything:
        raise UserError(f"{', '.join(map(source_name, request.paths))}: is empty; there is nothing to plan")
    chosen_region = settings.region if "region" in settings.model_fields_set else None
    catalog = start.catalog or Catalog(
        linode_types=() if request.catalog else recorded_types(),
        region=chosen_region or region_of(inventory) or settings.region,
        memory_overhead=settings.vm_memory_overhead_percent,
    )
    instance_types = read_instance_types(request.catalog) if request.catalog else catalog.linode_types
    catalog = replace(catalog, linode_types=instance_types, region=request.region or catalog.region)
    assembly = assemble(inventory, catalog, datetime.now(UTC))
    notes = [*start.notes, *assembly.notes, *_general_notes(request, inventory), *reader.notes]
    return replace(assembly, notes=notes)


def _general_notes(request: PlanRequest, inventory: Inventory) -> Iterator[str]:
    if inventory.skipped:
        yield f"Skipped: {', '.join(f'{kind} ({count:,})' for kind, count in sorted(inventory.skipped.items()))}."
    if not request.catalog and not request.live:
        yield f"Prices are Linode's list prices of {RECORDED_ON}; --catalog takes newer ones."
