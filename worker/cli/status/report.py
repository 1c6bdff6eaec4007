"""`tenon status`: pools, nodes, prices, budgets and pauses."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from activities.contract import SCHEDULING, migration_workflow_id
from domain.apis import names
from domain.apis.decision import REASONS, decision_of
from domain.apis.duration import format_duration
from domain.apis.formatting import counted, dollars_per_hour
from domain.apis.meta import Json, format_time
from domain.apis.migration import migrating_pools
from domain.apis.names import MAX_HOURLY_PRICE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, pauses_covering
from domain.disruption.budgets import allowance
from domain.disruption.drift import drift_of
from domain.disruption.hourly_billing import is_hourly, paid_until
from domain.explain.capacity_buffers import buffer_reports
from domain.explain.notes import feature_notes
from domain.explain.pool_controls import controls_json
from domain.explain.statuses import pool_conditions
from domain.explain.unpriced import unpriced_note
from domain.nodeclaim.phases import phase_of
from domain.scheduling.limits import cap_notes
from domain.scheduling.pods.waiting import pending_pods
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.failures import Failure
from domain.validation.node_pool import parse_cap
from worker.cli.display import heading, plain, table
from worker.cli.migrate.request import describe, migration_status
from worker.cli.session import Look, Session, open_session


async def gather_status() -> Json:
    async with open_session(temporal="wanted") as session:
        look, scheduling = await session.look(), await session.workflow_status(SCHEDULING)
        migrations = [await _migration(session, look, each) for each in migrating_pools(look.cluster.nodes)]
    if scheduling is None and session.temporal:
        session.notes.append("No worker answers for the scheduling workflow, so nothing is being bought or disrupted")
    cluster, pauses = look.cluster, look.state.all_pauses(look.cluster)
    decisions = {decision.id: decision for claim in cluster.node_claims if (decision := decision_of(claim))}
    unread = [pause.not_understood for pause in pauses if pause.not_understood]
    unpriced = unpriced_note(
        {each.name: each.instance_type for each in cluster.node_claims if each.launched}, cluster.catalog
    )
    buffers = buffer_reports(cluster, plan_provisioning(cluster, look.options)) if cluster.buffers else []
    return {
        "paused": any(pause.cluster_wide for pause in pauses),
        "pauses": [pause.to_wire() for pause in pauses],
        "notUnderstood": list(dict.fromkeys([*unread, *(scheduling["notUnderstood"] if scheduling else ())])),
        "totalHourlyPrice": _price(cluster.node_claims, cluster),
        "maxHourlyPrice": look.options.max_hourly_price,
        "pendingPods": len(pending_pods(cluster)),
        "nodePools": [_pool(pool, look, pauses) for pool in sorted(cluster.node_pools, key=lambda each: each.name)],
        "nodes": [_node(claim, cluster, pauses) for claim in sorted(cluster.node_claims, key=lambda each: each.name)],
        "capacityBuffers": [each.to_json() for each in buffers],
        "disruptions": [{"id": key, "summary": decision.summary} for key, decision in sorted(decisions.items())],
        "migrations": migrations,
        "avoidedPlans": [each.to_wire() for each in look.state.avoided if cluster.now < each.until],
        "failures": [each.to_wire() for each in look.state.failures],
        "duplicatesRemoved": look.state.duplicates_removed,
        "notes": [
            *session.notes,
            *feature_notes(cluster),
            *cap_notes(cluster, look.options),
            *filter(None, [unpriced]),
        ],
    }


async def _migration(session: Session, look: Look, lke_pool: str) -> Json:
    """Only the workflow knows what a drain waits for, and what Linode has said of the pool."""
    status, told = migration_status(lke_pool, look), await session.workflow_status(migration_workflow_id(lke_pool))
    if told is None:
        return status
    return {
        **status,
        "warnings": told["warnings"],
        "note": (told if told["phase"] == status["phase"] else status)["note"],
    }


def _price(claims: Sequence[NodeClaim], cluster: Cluster) -> float:
    return round(sum(cluster.catalog.hourly_price(claim.instance_type) or 0 for claim in claims), 6)


def _pool(pool: NodePool, look: Look, pauses: Sequence[Pause]) -> Json:
    cluster = look.cluster
    claims, allowed = [claim for claim in cluster.node_claims if claim.pool_name == pool.name], allowance(pool, cluster)
    openings = {reason: allowed.opens_at(reason, cluster.now) for reason in REASONS}
    return {
        "name": pool.name,
        "nodes": len(claims),
        "hourlyPrice": _price(claims, cluster),
        "maxHourlyPrice": parse_cap(pool.annotations.get(MAX_HOURLY_PRICE, "")),
        "paused": any(pause.cluster_wide or pause.node_pool == pool.name for pause in pauses),
        "budgets": {
            reason: {"allowed": allowed.left(reason, cluster.now), "opensAt": opens and format_time(opens)}
            for reason, opens in openings.items()
        },
        **controls_json(pool, cluster),
        "problems": [each.message for each in pool_conditions(pool, cluster, look.state) if each.status == "False"],
    }


def _node(claim: NodeClaim, cluster: Cluster, pauses: Sequence[Pause]) -> Json:
    node, drift = cluster.node_of(claim), drift_of(claim, cluster)
    hourly = is_hourly(cluster.node_pool(claim.pool_name))
    return {
        "nodeClaim": claim.name,
        "node": node.name if node else "",
        "nodePool": claim.pool_name,
        "instanceType": claim.instance_type,
        "hourlyPrice": cluster.catalog.hourly_price(claim.instance_type),
        "overlayHourlyPrice": cluster.catalog.overlay_price(claim.instance_type, claim.pool_name),
        "phase": phase_of(claim),
        "pods": sum(pod.reschedulable for pod in cluster.pods_on(node.name)) if node else 0,
        "age": format_duration(cluster.now - (claim.metadata.creation_timestamp or cluster.now)),
        "paidUntil": format_time(paid_until(claim, cluster)) if hourly else None,
        "drifted": drift.reason if drift else "",
        "leavingBecause": claim.annotations.get(names.DELETION_REASON, claim.retiring) if claim.leaving else "",
        "paused": bool(pauses_covering(claim, pauses, cluster.now)),
    }


def show_status(status: Json) -> Iterator[RenderableType]:
    nodes = counted(len(status["nodes"]), "node")
    yield heading(
        f"{nodes} at {dollars_per_hour(status['totalHourlyPrice'])}, {counted(status['pendingPods'], 'pod')} pending"
    )
    yield from show_pauses(status["pauses"])
    yield from (plain(f"Not understood: {text}", "yellow") for text in status["notUnderstood"])
    yield from (plain(str(Failure.model_validate(each)), "red") for each in status["failures"])
    if status["nodePools"]:
        yield ""
        yield table(
            ("NodePool", "Nodes", "Price", "May disrupt now"), [_pool_row(pool) for pool in status["nodePools"]]
        )
    else:
        yield plain("There is no NodePool, so nothing is bought. examples/nodepool.yaml is one to start from.")
    for pool in status["nodePools"]:
        yield from (plain(f"NodePool {pool['name']}: {problem}", "red") for problem in pool["problems"])
    if status["nodes"]:
        yield ""
        yield table(
            ("NodeClaim", "Node", "Plan", "Price", "Phase", "Pods", "Age"),
            [_node_row(each) for each in status["nodes"]],
        )
    footnotes = [
        *map(describe, status["migrations"]),
        *(warning for each in status["migrations"] for warning in each["warnings"]),
        *(f"disruption/{each['id']}: {each['summary']}" for each in status["disruptions"]),
        *(
            f"{each['plan']} is avoided until {each['until'][:19]}Z: {each['reason']}"
            for each in status["avoidedPlans"]
        ),
        *(f"CapacityBuffer {each['name']} {each['summary']}" for each in status["capacityBuffers"]),
        *status["notes"],
    ]
    yield from ([""] if footnotes else [])
    yield from map(plain, footnotes)


def show_pauses(pauses: Sequence[Json]) -> Iterator[RenderableType]:
    for pause in (Pause.model_validate(each).with_remedy() for each in pauses):
        yield plain(pause[0].upper() + pause[1:], "yellow")


def _pool_row(pool: Json) -> tuple[str, ...]:
    by_allowance: dict[str, list[str]] = {}
    for reason, budget in pool["budgets"].items():
        until = f" until {budget['opensAt']}" if budget["opensAt"] else ""
        by_allowance.setdefault(f"{budget['allowed']}{until}", []).append(reason)
    named = [f"{'/'.join(reasons)} {allowed}" for allowed, reasons in by_allowance.items()]
    budgets = next(iter(by_allowance)) if len(by_allowance) == 1 else ", ".join(named)
    if rate := pool["maxDisruptions"]:
        budgets += f"; {rate['allowed']} left of {rate['rate']}"
    state = pool["sleep"]["state"] if pool["sleep"] else "Awake"
    name = pool["name"] if state == "Awake" else f"{pool['name']} ({state.lower()})"
    allowed = f"paused (else {budgets})" if pool["paused"] else budgets
    return name, str(pool["nodes"]), dollars_per_hour(pool["hourlyPrice"]), allowed


def _node_row(node: Json) -> tuple[str, ...]:
    marks = [mark for mark in ("drifted", "paused") if node[mark]]
    phase = f"{node['phase']} ({', '.join(marks)})" if marks else node["phase"]
    price = "" if node["hourlyPrice"] is None else dollars_per_hour(node["hourlyPrice"])
    age = f"{node['age']} (paid until {node['paidUntil'][11:16]}Z)" if node["paidUntil"] else node["age"]
    return node["nodeClaim"], node["node"], node["instanceType"], price, phase, str(node["pods"]), age
