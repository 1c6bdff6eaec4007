"""The two orphan sweeps: claims whose machine has gone, and machines whose claim has."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import UnreadableObjectError
from activities.clients.linode.errors import LinodeError
from activities.clients.linode.models import instance_id
from activities.cloudprovider.interface import Machine
from activities.cloudprovider.lke import PoolMachine
from activities.cloudprovider.modes import all_suppliers, supplier_for
from activities.cluster import Services
from activities.contract import CHANGED, Suspect, Sweep, claim_workflow_id
from activities.drain.drainer import close_node, drain_batch, runs_workloads
from activities.housekeeping.shared_pools import leftovers, untag_grown_pools
from activities.housekeeping.stray_linodes import find_strays
from activities.nodeclaim.handle import delete_claim
from activities.nodeclaim.recycling import rebind_if_recycled, remove_node
from domain.apis import names
from domain.apis.core import Node
from domain.apis.deletion_reason import for_lost_machine
from domain.apis.launch_record import inherited_record, launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import claim_key
from domain.state.learned import Abandoned

log = structlog.get_logger()


async def sweep(services: Services, suspects: Sequence[Suspect]) -> Sweep:
    # Machines before claims: a claim exists before its machine does, so a listed machine's claim cannot be missed.
    machines = await _all_machines(services)
    unreadable: list[UnreadableObjectError] = []
    claims = (await services.kube.list(kinds.NODE_CLAIMS, on_unreadable=unreadable.append)).items
    await _delete_claims_without_machines(services, claims, machines)
    await _release_nodes_without_claims(services, claims)
    left_over = await _tend_leftovers(services, machines, claims)
    named = {claim_key(each.metadata.uid) for each in (*claims, *(error.outline for error in unreadable))}
    named |= {claim_key(record.claim_uid) for claim in claims if (record := inherited_record(claim))}
    bought = {claim_key(claim.metadata.uid): (claim, launch_record(claim)) for claim in claims}
    instances = {instance_id(claim.status.provider_id) for claim in claims} - {None}
    now, known = datetime.now(UTC), {(each.mode, each.pool_id): each for each in suspects}
    suspected, reports, draining = [], [], False
    for machine in machines:
        if machine.owner is None or any(member.instance_id in instances for member in machine.members):
            continue
        claim, record = bought.get(machine.owner, (None, None))
        if claim and record and record.names_another_than(machine.mode, machine.id):
            draining |= not await _remove_duplicate(services, machine, claim.name, claim)
        elif machine.owner not in named and (late := await _abandoned_by(services, machine, claims)):
            draining |= not await _remove_duplicate(services, machine, late.claim, _stand_in_for(late))
        elif machine.owner not in named:
            earlier = known.get((machine.mode, machine.id))
            suspect = earlier or Suspect(pool_id=machine.id, mode=machine.mode, since=now)
            due = earlier is not None and now - suspect.since >= services.timing.orphan_settle
            report = await _remove_orphan(services, machine) if due else ""
            reports += [report] if report else []
            suspected += [] if report is None else [suspect]
    return Sweep(suspects=tuple(suspected), draining=draining, reports=tuple(reports), leftovers=tuple(left_over))


async def _all_machines(services: Services) -> list[Machine]:
    """Of both modes, since the mode may have been changed. Trouble with the other one holds nothing up."""
    machines: list[Machine] = []
    for supplier in all_suppliers(services):
        try:
            machines += await supplier.everything()
        except LinodeError as error:
            if supplier.mode == services.plans.mode:
                raise
            log.warning(f"machines of {supplier.mode} mode were not swept", error=str(error))
    return machines


async def _tend_leftovers(services: Services, machines: Sequence[Machine], claims: Sequence[NodeClaim]) -> list[str]:
    """Returns a report for each. None is ever deleted: no tag proves that a claim of this cluster bought it."""
    pools = [machine.pool for machine in machines if isinstance(machine, PoolMachine)]
    await untag_grown_pools(services.lke, pools, claims)
    found = list(leftovers(services.lke, pools, claims))
    with suppress(LinodeError):
        found += await find_strays(services.instances, claims)
    nodes = {node.spec.provider_id: node for node in services.cache.nodes.objects.values()}
    for provider, report in found:
        log.warning("leftover machine", report=report)
        services.events.warning(nodes.get(provider), "LeftoverMachine", report)
    return [report for _, report in found]


async def _delete_claims_without_machines(
    services: Services, claims: Sequence[NodeClaim], machines: Sequence[Machine]
) -> None:
    listed = {member.instance_id for machine in machines for member in machine.members}
    for claim in claims:
        instance = instance_id(claim.status.provider_id)
        if not claim.ours or claim.deleting or instance is None or instance in listed:
            continue
        node = await services.kube.get(kinds.NODES, claim.status.node_name) if claim.status.node_name else None
        # A listing can be short or older than the claim. Only Linode's "not found" for this very instance counts.
        if await rebind_if_recycled(services, claim, node):
            await services.workflows.signal(claim_workflow_id(claim.name), CHANGED)
        elif not (node and node.ready) and await services.instances.get(instance) is None:
            await delete_claim(services, claim, for_lost_machine(instance))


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
            and await services.instances.get(instance) is None
        ):
            await remove_node(services, node)


async def _abandoned_by(services: Services, machine: Machine, claims: Sequence[NodeClaim]) -> Abandoned | None:
    # A restored claim may have taken the machine back since it was listed with the old UID.
    records = filter(None, map(launch_record, claims))
    if any((record.mode, record.machine_id) == (machine.mode, machine.id) for record in records):
        return None
    return next((each for each in (await services.state.read()).abandoned if each.key == machine.owner), None)


def _stand_in_for(gone: Abandoned) -> NodeClaim:
    """Enough of a claim to ask which pauses cover it. Not by its name, which may be another's by now."""
    metadata = {"name": gone.key, "labels": {names.NODE_POOL: gone.node_pool}}
    class_ref = {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": ""}
    return NodeClaim.model_validate({"metadata": metadata, "spec": {"nodeClassRef": class_ref}})


async def _remove_duplicate(services: Services, machine: Machine, name: str, claim: NodeClaim) -> bool:
    why = f"{machine.title} is a surplus machine for NodeClaim {name}, from a create call that landed late"
    nodes = await services.live_nodes_of(machine.members)
    if await services.live_pauses([claim]) and any([await runs_workloads(services.kube, node) for node in nodes]):
        return False
    if not await _drain_and_delete(services, machine, nodes, why):
        return False
    about = claim if claim.metadata.uid else services.cache.node_pools.objects.get(claim.pool_name)
    services.events.warning(about, "DuplicateMachineRemoved", why)
    await services.state.update(
        lambda state: state.model_copy(update={"duplicates_removed": state.duplicates_removed + 1})
    )
    return True


async def _remove_orphan(services: Services, machine: Machine) -> str | None:
    """None once the machine is deleted. Otherwise why it stays, which is empty while it is only draining."""
    if not await supplier_for(services, machine.mode).is_this_clusters():
        return f"No NodeClaim names {machine.title}, but no Node shows that this is the right Kubernetes to ask"
    nodes = await services.live_nodes_of(machine.members)
    for node in nodes:
        if await runs_workloads(services.kube, node):
            report = (
                f"No NodeClaim names {machine.title}, but Node {node.name} runs pods. Drain it and Tenon removes it"
            )
            log.warning("orphan left running", machine=machine.title, node=node.name)
            services.events.warning(node, "OrphanedMachine", report)
            return report
    if await _drain_and_delete(services, machine, nodes, f"no NodeClaim names {machine.title}"):
        return None
    return ""


async def _drain_and_delete(services: Services, machine: Machine, nodes: Sequence[Node], why: str) -> bool:
    # Closed in one sweep and drained from the next, as a pod may be bound just before the taint.
    if still_open := [node for node in nodes if not node.has_taint(names.DISRUPTED_TAINT)]:
        for node in still_open:
            await close_node(services, node)
        return False
    if any([await drain_batch(services, node, why) for node in nodes]):
        return False
    log.warning("deleting machine", machine=machine.title, why=why)
    await machine.delete()
    for node in nodes:
        await remove_node(services, node)
    return True
