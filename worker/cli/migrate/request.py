"""Checks a request to migrate a pool, stores it on the pool's Nodes, and follows it."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from activities.clients.kube import kinds
from activities.clients.kube.leader_election import can_act
from activities.contract import migration_workflow_id
from domain.apis.core import Node
from domain.apis.formatting import dollars_per_hour, some_of, tally
from domain.apis.meta import Json
from domain.apis.migration import Stage, lke_pool_of, stage_of, stage_patch
from domain.disruption.migration import (
    Phase,
    is_ours,
    next_step,
    nodes_of,
    plan_move,
    undrained,
    why_tenon_cannot_leave,
)
from worker.cli.display import heading, plain
from worker.cli.output import printable
from worker.cli.session import NO_WORKER, Look, Session, open_session
from worker.errors import UnreachableError, UserError

_SECONDS_BETWEEN_LOOKS = 3
# Longer than a standby waits for the Lease of a leader that has died.
_SECONDS_TO_FIND_A_WORKER = 20
# The migration may be moving the worker's own pod, or Temporal's.
_SECONDS_TO_RESTART = 120
_AUTOSCALER_NOTE = "If LKE's autoscaler is on for this LKE pool, turn it off, or it will refill the pool"


async def request_migration(pool_id: str, *, dry_run: bool, cancel: bool, wait: bool) -> Json:
    async with open_session(temporal="unused") as session:
        look = await session.look()
        nodes, plan = _fixed_nodes(pool_id, look), {}
        if cancel:
            await _cancel(session, pool_id, nodes)
        else:
            plan = _plan(pool_id, nodes, look)
            session.notes.append(_AUTOSCALER_NOTE)
            if not dry_run:
                await _request(session, pool_id, nodes)
        if dry_run:
            return {
                "lkePool": pool_id,
                "phase": "DryRun",
                "note": "nothing was changed",
                **plan,
                "notes": session.notes,
            }
        progress = await _follow(session, pool_id) if wait else migration_status(pool_id, await session.look())
        if not wait and not await session.has_worker():
            session.notes.append(f"{NO_WORKER}, so no pod moves until one is")
        return {**progress, **plan, "notes": list(dict.fromkeys(session.notes))}


def migration_status(pool_id: str, look: Look) -> Json:
    """Returns how far the migration has come, from Kubernetes alone."""
    cluster = look.cluster
    pauses = [each for each in look.state.all_pauses(cluster) if each.cluster_wide]
    step, nodes = next_step(pool_id, cluster, pauses, look.options), nodes_of(pool_id, cluster)
    drained = sum(stage_of(node) is Stage.DRAINED for node in nodes)
    progress = {"phase": step.phase.value, "note": step.note, "nodes": len(nodes), "drained": drained}
    return {"lkePool": pool_id, **progress, "kept": dict(step.kept), "warnings": []}


def _fixed_nodes(pool_id: str, look: Look) -> list[Node]:
    cluster = look.cluster
    if not (nodes := nodes_of(pool_id, cluster)):
        fixed = sorted({lke_pool_of(node) for node in cluster.nodes if not is_ours([node], cluster)} - {""})
        known = f"the fixed LKE pools are {some_of(fixed)}" if fixed else "the cluster has no fixed LKE pool"
        raise UserError(f"no Node belongs to LKE pool {pool_id}; {known}")
    if is_ours(nodes, cluster):
        raise UserError(f"LKE pool {pool_id} is Tenon's own; use tenon replace node/{nodes[0].name}")
    return nodes


def _plan(pool_id: str, nodes: Sequence[Node], look: Look) -> Json:
    cluster = look.cluster
    if not cluster.node_pools:
        raise UserError("there is no NodePool to buy nodes from; tenon savings --write-node-pool FILE writes one")
    if why := why_tenon_cannot_leave(nodes, cluster, look.options):
        raise UserError(f"Tenon's own pods cannot leave LKE pool {pool_id}, and need another fixed LKE pool: {why}")
    kept, result = plan_move(undrained(nodes, cluster), cluster, look.options)
    launches = [
        {
            "nodePool": each.pool.name,
            "instanceType": kind.name,
            "hourlyPrice": kind.billed_price,
            "pods": len(each.pods),
        }
        for each in result.launches
        if (kind := each.instance_type)
    ]
    return {"launch": launches, "kept": kept}


async def _request(session: Session, pool_id: str, nodes: Sequence[Node]) -> None:
    if any(stage_of(node) is Stage.CANCELLED for node in nodes):
        raise UserError(
            f"the last migration of LKE pool {pool_id} is still being cancelled; try again once it has ended"
        )

    def change(node: Node) -> Json:
        return {} if stage_of(node) else stage_patch(node, Stage.REQUESTED)

    # One Node stands for the pool, so the request is stored whole. The others keep it if LKE removes that one.
    for node in nodes:
        await session.kube.update(kinds.NODES, node, change)


async def _cancel(session: Session, pool_id: str, nodes: Sequence[Node]) -> None:
    if not (marked := [node for node in nodes if stage_of(node)]):
        raise UserError(f"LKE pool {pool_id} is not being migrated")
    untouched = all(stage_of(node) is Stage.REQUESTED for node in marked)

    def change(node: Node) -> Json:
        # A request that no worker has taken up needs none to end it.
        stage = None if untouched and stage_of(node) is Stage.REQUESTED else Stage.CANCELLED
        return stage_patch(node, stage) if stage_of(node) else {}

    for node in marked:
        await session.kube.update(kinds.NODES, node, change)


async def _follow(session: Session, pool_id: str) -> Json:
    shown, lease = "", await session.lease()
    give_up_at = time.monotonic() + _SECONDS_TO_FIND_A_WORKER
    while (status := migration_status(pool_id, await session.look()))["phase"] not in (Phase.DONE, Phase.CANCELLED):
        if (line := describe(status)) != shown:
            print(printable(shown := line), file=sys.stderr)
        before, lease = lease, await session.lease()
        if lease and lease != before and can_act(lease):
            give_up_at = time.monotonic() + _SECONDS_TO_RESTART
        elif time.monotonic() > give_up_at:
            raise UnreachableError(
                f"no worker is running and reaching Temporal, so the migration of LKE pool {pool_id} stands still; "
                "the request is stored, and goes on once one is"
            )
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    return status


def describe(status: Json) -> str:
    progress = f" ({status['drained']} of {status['nodes']} nodes drained)" if "drained" in status else ""
    return f"{migration_workflow_id(status['lkePool'])}: {status['phase']}{progress}: {status['note']}"


def show_migration(report: Json) -> Iterator[RenderableType]:
    yield heading(describe(report))
    if launches := report.get("launch"):
        price = dollars_per_hour(sum(each["hourlyPrice"] for each in launches))
        yield plain(f"Its pods need {tally(each['instanceType'] for each in launches)}, at {price}")
    yield from (plain(f"{node} stays: {why}", "yellow") for node, why in report["kept"].items())
    yield from map(plain, report["notes"])
