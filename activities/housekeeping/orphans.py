"""The two orphan sweeps: claims whose machine has gone, and machines whose claim has."""

from collections.abc import Sequence
from datetime import UTC, datetime

import structlog

from activities.claims.handle import delete_claim
from activities.claims.recycling import rebind_if_recycled, remove_node
from activities.directory import CHANGED, claim_workflow_id
from activities.drainer import close_node, drain_batch
from activities.housekeeping.shared_pools import tend_shared_pools
from activities.identity import is_same_cluster
from activities.kube import kinds
from activities.kube.errors import UnreadableObjectError
from activities.linode.models import LkePool, instance_id
from activities.payloads import Suspect, Sweep
from activities.services import Services
from domain import names
from domain.lifecycle.launch_record import inherited_record, launch_record
from domain.lifecycle.tags import claim_key, tagged_claim
from domain.wire.node import Node
from domain.wire.nodeclaim import NodeClaim

log = structlog.get_logger()


async def sweep(services: Services, suspects: Sequence[Suspect]) -> Sweep:
    # Pools before claims: a claim exists before its pool does, so a listed pool's claim cannot be missed.
    pools = await services.lke.pools()
    unreadable: list[UnreadableObjectError] = []
    claims = (await services.kube.list(kinds.CLAIMS, on_unreadable=unreadable.append)).items
    await _delete_claims_without_machines(services, claims, pools)
    await _release_nodes_without_claims(services, claims)
    leftovers = await tend_shared_pools(services, pools, claims)
    named = {claim_key(each.metadata.uid) for each in (*claims, *(error.outline for error in unreadable))}
    named |= {claim_key(record.claim_uid) for claim in claims if (record := inherited_record(claim))}
    bought = {claim_key(claim.metadata.uid): (claim, launch_record(claim)) for claim in claims}
    instances = {instance_id(claim.status.provider_id) for claim in claims} - {None}
    now, known = datetime.now(UTC), {each.pool_id: each for each in suspects}
    suspected, reports, draining = [], [], False
    for pool in pools:
        key = tagged_claim(pool.tags)
        if key is None or any(node.instance_id in instances for node in pool.nodes):
            continue
        claim, record = bought.get(key, (None, None))
        if claim and record and record.pool_id not in (None, pool.id):
            draining |= not await _remove_duplicate(services, pool, claim)
        elif key not in named:
            suspect = known.get(pool.id, Suspect(pool_id=pool.id, since=now))
            due = pool.id in known and now - suspect.since >= services.timing.orphan_settle
            report = await _remove_orphan(services, pool) if due else ""
            reports += [report] if report else []
            suspected += [] if report is None else [suspect]
    return Sweep(suspects=tuple(suspected), draining=draining, reports=tuple(reports), leftovers=tuple(leftovers))


async def _delete_claims_without_machines(
    services: Services, claims: Sequence[NodeClaim], pools: Sequence[LkePool]
) -> None:
    listed = {node.instance_id for pool in pools for node in pool.nodes}
    for claim in claims:
        instance = instance_id(claim.status.provider_id)
        if not claim.ours or claim.deleting or instance is None or instance in listed:
            continue
        node = await services.kube.get(kinds.NODES, claim.status.node_name) if claim.status.node_name else None
        # A listing can be short or older than the claim. Only Linode's "not found" for this very instance counts.
        if await rebind_if_recycled(services, claim, node):
            await services.workflows.signal(claim_workflow_id(claim.name), CHANGED)
        elif not (node and node.ready) and await services.lke.instance(instance) is None:
            await delete_claim(services, claim, f"Linode {instance} no longer exists")


async def _release_nodes_without_claims(services: Services, claims: Sequence[NodeClaim]) -> None:
    """A claim that was removed by force leaves a Node with a finalizer that nobody would lift."""
    claimed = {claim.status.provider_id for claim in claims}
    for node in list(services.cache.nodes.objects.values()):
        instance = instance_id(node.spec.provider_id)
        stuck = (
            node.deleting
            and names.TERMINATION_FINALIZER in node.metadata.finalizers
            and names.NODE_CLASS in node.labels
        )
        if (
            stuck
            and instance
            and node.spec.provider_id not in claimed
            and await services.lke.instance(instance) is None
        ):
            await remove_node(services, node)


async def _remove_duplicate(services: Services, pool: LkePool, claim: NodeClaim) -> bool:
    why = f"LKE pool {pool.id} is a second machine for NodeClaim {claim.name}, from a create call that landed late"
    nodes = await services.live_nodes_of(pool.nodes)
    if await services.live_pauses([claim]) and any([await _runs_workloads(services, node) for node in nodes]):
        return False
    if not await _drain_and_delete(services, pool, nodes, why):
        return False
    services.events.warning(claim, "DuplicateMachineRemoved", why)
    await services.state.update(
        lambda state: state.model_copy(update={"duplicates_removed": state.duplicates_removed + 1})
    )
    return True


async def _remove_orphan(services: Services, pool: LkePool) -> str | None:
    """None once the pool is deleted. Otherwise why it stays, which is empty while it is only draining."""
    if not await is_same_cluster(services.lke, list(services.cache.nodes.objects.values())):
        return f"No NodeClaim names LKE pool {pool.id}, but no Node shows that this is the right Kubernetes to ask"
    nodes = await services.live_nodes_of(pool.nodes)
    for node in nodes:
        if await _runs_workloads(services, node):
            report = (
                f"No NodeClaim names LKE pool {pool.id}, but Node {node.name} runs pods. Drain it and Tenon removes it"
            )
            log.warning("orphan left running", pool=pool.id, node=node.name)
            services.events.warning(node, "OrphanedMachine", report)
            return report
    if await _drain_and_delete(services, pool, nodes, f"no NodeClaim names LKE pool {pool.id}"):
        return None
    return ""


async def _runs_workloads(services: Services, node: Node) -> bool:
    return any(pod.reschedulable for pod in await services.kube.pods_on(node.name))


async def _drain_and_delete(services: Services, pool: LkePool, nodes: Sequence[Node], why: str) -> bool:
    # Closed in one sweep and drained from the next, as a pod may be bound just before the taint.
    if still_open := [node for node in nodes if not node.has_taint(names.DISRUPTED_TAINT)]:
        for node in still_open:
            await close_node(services, node)
        return False
    if any([await drain_batch(services, node, why) for node in nodes]):
        return False
    log.warning("deleting pool", pool=pool.id, why=why)
    await services.lke.delete_pool(pool)
    for node in nodes:
        await remove_node(services, node)
    return True
