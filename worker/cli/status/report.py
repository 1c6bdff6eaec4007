"""Gathers the status as the document that `-o json` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from activities.contract import SCHEDULING, migration_workflow_id
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import REASONS, decision_of
from domain.apis.duration import format_duration
from domain.apis.meta import Json, format_time
from domain.apis.migration import lke_pool_of, migrating_pools, stage_of
from domain.apis.names import MAX_HOURLY_PRICE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, pauses_covering
from domain.apis.quantity import CPU, MEMORY, Resources, format_resources, total
from domain.disruption.budgets import allowance
from domain.disruption.drift import drift_of
from domain.disruption.hourly_billing import is_hourly, paid_until
from domain.explain.capacity_buffers import buffer_reports
from domain.explain.notes import feature_notes
from domain.explain.pool_controls import controls_json
from domain.explain.statuses import pool_conditions
from domain.explain.stuck import Stuck, stuck_nodes, stuck_pods, waiting_for
from domain.explain.unpriced import unpriced_note
from domain.nodeclaim.phases import phase_of
from domain.pods.requests import pod_requests
from domain.scheduling.culprits import without
from domain.scheduling.limits import cap_notes, pool_usage
from domain.scheduling.pods.waiting import pending_pods
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.failures import Chore, subject_of
from domain.validation.node_pool import parse_cap
from worker.cli.migrate.request import migration_status
from worker.cli.session import Look, Session


@dataclass(frozen=True)
class Answers:
    """What the workflows have said, and what could not be asked."""

    scheduling: Json | None = None
    # By LKE pool.
    migrations: Mapping[str, Json | None] = field(default_factory=dict)
    notes: Sequence[str] = ()


async def ask_workers(session: Session, nodes: Sequence[Node]) -> Answers:
    notes = await session.notes_on_workers("that the workflows run, or that Temporal holds no unsaved pause")
    if (scheduling := await session.workflow_status(SCHEDULING)) is None:
        silent = "No worker answers for the scheduling workflow, so nothing is being bought or disrupted"
        return Answers(notes=notes or [silent])
    migrations = {each: await session.workflow_status(migration_workflow_id(each)) for each in migrating_pools(nodes)}
    return Answers(scheduling, migrations)


def status_json(session: Session, look: Look, answers: Answers, notes: Sequence[str]) -> Json:
    context = session.kube.context
    name = session.installation.cluster or (context.cluster if context else session.kube.host)
    about = {"name": name, "context": context.name if context else "", "server": session.kube.host}
    return {"cluster": about, **cluster_json(look, answers, notes)}


def cluster_json(look: Look, answers: Answers, notes: Sequence[str]) -> Json:
    cluster, pauses, scheduling = look.cluster, look.state.all_pauses(look.cluster), answers.scheduling
    migrations = [_migration(look, each, answers.migrations.get(each)) for each in migrating_pools(cluster.nodes)]
    pending, fixed = pending_pods(cluster), [node for node in cluster.nodes if not cluster.claim_of(node.name)]
    # A NodePool that makes planning fail is among the failures.
    broken = {each.subject for each in look.state.failures if each.step == Chore.PLAN}
    plannable = without(cluster, [pool for pool in cluster.node_pools if subject_of(pool) in broken])
    results = plan_provisioning(plannable, look.options) if pending or cluster.buffers else None
    stuck = [
        *(Stuck(object=each.subject, state="Failing", why=str(each)) for each in look.state.failures),
        *stuck_nodes(cluster, look.state),
        *(stuck_pods(results, pending) if results else ()),
    ]
    decisions = {decision.id: decision for claim in cluster.node_claims if (decision := decision_of(claim))}
    unread = [pause.not_understood for pause in pauses if pause.not_understood]
    unpriced = unpriced_note(
        {each.name: each.instance_type for each in cluster.node_claims if each.launched}, cluster.catalog
    )
    buffers = buffer_reports(cluster, results) if results and cluster.buffers else []
    return {
        "time": format_time(cluster.now),
        "paused": any(pause.cluster_wide for pause in pauses),
        "pauses": [pause.to_wire() for pause in pauses],
        "notUnderstood": list(dict.fromkeys([*unread, *(scheduling["notUnderstood"] if scheduling else ())])),
        "totalHourlyPrice": _price(cluster.node_claims, cluster),
        "maxHourlyPrice": look.options.max_hourly_price,
        "pendingPods": len(pending),
        "nodePools": [_pool(pool, look, pauses) for pool in sorted(cluster.node_pools, key=lambda each: each.name)],
        "nodes": [_node(claim, cluster, pauses) for claim in sorted(cluster.node_claims, key=lambda each: each.name)],
        "fixedNodes": [_fixed_node(node, cluster) for node in sorted(fixed, key=lambda each: each.name)],
        "stuck": [each.to_wire() for each in stuck],
        "capacityBuffers": [each.to_json() for each in buffers],
        "disruptions": [{"id": key, "summary": decision.summary} for key, decision in sorted(decisions.items())],
        "migrations": migrations,
        "avoidedPlans": [each.to_wire() for each in look.state.avoided if cluster.now < each.until],
        "failures": [each.to_wire() for each in look.state.failures],
        "duplicatesRemoved": look.state.duplicates_removed,
        "notes": [
            *notes,
            *answers.notes,
            *feature_notes(cluster),
            *cap_notes(cluster, look.options),
            *filter(None, [unpriced]),
        ],
    }


def _migration(look: Look, lke_pool: str, told: Json | None) -> Json:
    """Only the workflow knows what a drain waits for, and what Linode has said of the pool."""
    status = migration_status(lke_pool, look)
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
        "limits": format_resources(pool.spec.limits),
        "usage": format_resources(pool_usage(pool.name, cluster)),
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
        "waitingFor": waiting_for(claim),
        **_from_node(node, cluster),
    }


def _fixed_node(node: Node, cluster: Cluster) -> Json:
    instance_type = node.labels.get(names.INSTANCE_TYPE, "")
    return {
        "node": node.name,
        "lkePool": lke_pool_of(node),
        "migration": str(stage_of(node) or ""),
        "instanceType": instance_type,
        "hourlyPrice": cluster.catalog.hourly_price(instance_type),
        "pods": sum(pod.reschedulable for pod in cluster.pods_on(node.name)),
        "age": format_duration(cluster.now - (node.metadata.creation_timestamp or cluster.now)),
        **_from_node(node, cluster),
    }


def _from_node(node: Node | None, cluster: Cluster) -> Json:
    def amounts(resources: Resources) -> Json:
        return {"cpuMillicores": resources.get(CPU, 0), "memoryBytes": resources.get(MEMORY, 0)}

    return {
        "ready": bool(node and node.ready),
        "cordoned": bool(node and node.spec.unschedulable),
        "kubeletVersion": node.kubelet_version if node else "",
        "requested": amounts(total(map(pod_requests, cluster.pods_on(node.name))) if node else {}),
        "allocatable": amounts(node.status.allocatable if node else {}),
    }
