"""Reads the cluster or its dump, has `domain.savings` estimate it, and writes the NodePool that was assumed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import yaml
from pydantic import ValidationError

from domain.apis.core import Node
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.pod import Pod
from domain.apis.workloads import PodDisruptionBudget
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import RECORDED_ON, recorded_types
from domain.explain.preview import preview
from domain.manifests.assembly import region_of
from domain.manifests.inventory import Document, Inventory, ManifestError, take_inventory, without_lists
from domain.manifests.models import Deployment, StatefulSet
from domain.manifests.shapes import FieldError
from domain.savings.estimate import NoHostError, estimate_savings
from domain.savings.gaps import assemble_filled, has_node_pool
from domain.savings.node_pool import AssumedPool
from domain.savings.nodes import billed_nodes
from domain.savings.notes import notes_on, warnings_on
from domain.savings.usage import PodMetrics
from domain.scheduling.features import prepared
from domain.scheduling.results import Results
from domain.state.cluster import Cluster
from domain.state.learned import State
from worker.cli.output import printable
from worker.cli.plan.files import InputReader, crd_of, read_instance_types
from worker.cli.plan.planning import PlanRequest, StartingPoint
from worker.cli.savings.report import Report
from worker.errors import UserError
from worker.settings import PlanningSettings

_DUMP = "kubectl get nodes,pods,ds,deploy,pdb,pvc,pv,sc,csinodes,ns -A -o json"
_HEADER = "# Assumed by `tenon savings`. Set spec.limits on the NodePool to bound what Tenon may buy.\n"


def make_report(request: PlanRequest, settings: PlanningSettings, node_pool_path: str | None) -> Report:
    try:
        return _report(request, settings, node_pool_path)
    except (ManifestError, NoHostError) as error:
        raise UserError(printable(str(error))) from None
    except UserError as error:
        raise type(error)(printable(str(error))) from None


def _report(request: PlanRequest, settings: PlanningSettings, node_pool_path: str | None) -> Report:
    (start, metrics), reader, now = _starting_point(request, settings), InputReader(), datetime.now(UTC)
    inventory = take_inventory(_without_metrics(reader.documents(request.paths), metrics), crd_of, start.inventory)
    if request.paths and not reader.found_anything:
        raise UserError(f"the input is empty; dump the cluster with `{_DUMP}`")
    _refuse_without_nodes_or_pods(request, inventory)
    catalog, assumed = _catalog(request, settings, start, inventory), None
    if not has_node_pool(inventory):
        today = billed_nodes(Cluster(now, catalog, nodes=inventory.of(Node)))
        assumed = AssumedPool.like(today.values(), next((each.name for each in inventory.of(LinodeNodeClass)), ""))
    elif node_pool_path is not None:
        raise UserError("--write-node-pool has nothing to write, as the input has a NodePool and none is assumed")
    assembly = assemble_filled(inventory, catalog, now, assumed)
    cluster = prepared(replace(assembly.cluster, gates=start.gates), start.state)
    options = start.options if request.max_nodes is None else replace(start.options, max_nodes=request.max_nodes)

    def disrupt(future: Cluster) -> tuple[Results, Mapping[str, str]]:
        change = preview(future, start.state, options)
        return change.result, change.removed

    estimate = estimate_savings(cluster, options, assumed, disrupt if request.disrupt else None)
    notes = [*start.notes, *notes_on(estimate), *assembly.notes, *reader.notes]
    notes += _input_notes(request, start, inventory, has_metrics=bool(metrics))
    if node_pool_path is not None and estimate.assumed:
        _write(Path(node_pool_path), _HEADER + yaml.safe_dump_all(estimate.assumed.manifests(), sort_keys=False))
        notes.append(f"The assumed NodePool is in {node_pool_path}.")
    return Report(estimate, list(warnings_on(estimate, metrics)), notes)


def _starting_point(request: PlanRequest, settings: PlanningSettings) -> tuple[StartingPoint, list[PodMetrics]]:
    if not request.live:
        return StartingPoint(Inventory(), None, State(), settings.gates, settings.scheduling_options()), []
    # Imported here, as a dump needs none of the clients.
    from worker.cli.savings.live import read_live

    return read_live()


def _without_metrics(documents: Iterable[Document], metrics: list[PodMetrics]) -> Iterator[Document]:
    """Yields the documents, apart from those of the metrics API, which it adds to `metrics`."""
    for document in without_lists(documents):
        if not isinstance(document.body, dict) or document.body.get("kind") != "PodMetrics":
            yield document
            continue
        try:
            metrics.append(PodMetrics.model_validate(document.body))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise document.error(str(FieldError(first["msg"].removeprefix("Value error, "), *first["loc"]))) from None


def _refuse_without_nodes_or_pods(request: PlanRequest, inventory: Inventory) -> None:
    if request.live:
        if not inventory.of(Node):
            raise UserError("the cluster has no Nodes, so there is no bill to compare with")
    elif not inventory.of(Node):
        raise UserError(f"the input has no Nodes; add --live, or dump the cluster with `{_DUMP}`")
    elif not any(inventory.objects[kind] for kind in (Pod, Deployment, StatefulSet)):
        raise UserError(f"the input has no pods, so every node would seem unused; dump the cluster with `{_DUMP}`")


def _catalog(request: PlanRequest, settings: PlanningSettings, start: StartingPoint, inventory: Inventory) -> Catalog:
    chosen_region = settings.region if "region" in settings.model_fields_set else None
    region = chosen_region or region_of(inventory) or settings.region
    catalog = start.catalog or Catalog(recorded_types(), region, settings.vm_memory_overhead_percent)
    instance_types = read_instance_types(request.catalog) if request.catalog else catalog.linode_types
    return replace(catalog, linode_types=instance_types, region=request.region or catalog.region)


def _input_notes(
    request: PlanRequest, start: StartingPoint, inventory: Inventory, *, has_metrics: bool
) -> Iterator[str]:
    if not request.live and not inventory.of(PodDisruptionBudget):
        yield "The input has no PodDisruptionBudgets. If the cluster has some, they may block a move."
    if not request.live and not has_metrics:
        yield "The input has no PodMetrics, so requests were not compared with real use."
    if inventory.skipped:
        yield f"Skipped: {', '.join(f'{kind} ({count:,})' for kind, count in sorted(inventory.skipped.items()))}."
    if not request.catalog and start.catalog is None:
        yield f"Prices are Linode's list prices of {RECORDED_ON}; --catalog takes newer ones."


def _write(path: Path, text: str) -> None:
    if path == Path("-"):
        raise UserError("--write-node-pool takes the name of a file, as the estimate goes to standard output")
    try:
        # It may be the dump, or an earlier NodePool that has been edited since.
        if path.is_file() and path.stat().st_size and path.read_bytes() != text.encode():
            raise UserError(f"{path}: exists and holds something else; remove it, or name another file")
        path.write_bytes(text.encode())
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}") from None
