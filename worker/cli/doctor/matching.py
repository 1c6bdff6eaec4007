"""Checks that NodeClaims, workflows, nodes and machines match one to one.

They are read at different moments while nodes come and go, so what is on its way in or out is left out.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import timedelta

from temporalio.client import Client

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.linode.instances import InstanceClient, is_a_copy
from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import LkePool, instance_id
from activities.clients.temporal import RPC_TIMEOUT, running
from activities.cloudprovider.instance import PlainMachine
from activities.cloudprovider.interface import Machine
from activities.cloudprovider.lke import PoolMachine
from activities.contract import NODE_CLAIM, claim_workflow_id
from activities.housekeeping.shared_pools import leftovers
from activities.housekeeping.stray_linodes import find_strays
from domain.apis import names
from domain.apis.formatting import some_of
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import claim_key
from domain.state.cluster import Cluster
from worker.cli.doctor.findings import Finding, failed, warning

# A claim's workflow starts a moment after the claim exists.
_JUST_MADE = timedelta(seconds=10)
_MENDS_ITSELF = "a running worker mends this within three minutes. If it stays, read the worker's log"


def claims_and_nodes(cluster: Cluster) -> Iterator[Finding]:
    settled = [node_claim for node_claim in cluster.node_claims if node_claim.registered and not node_claim.leaving]
    if nodeless := [node_claim.name for node_claim in settled if cluster.node_of(node_claim) is None]:
        yield failed(f"NodeClaim {some_of(nodeless)} has lost its Node", _MENDS_ITSELF)
    claimed = {node_claim.status.provider_id for node_claim in cluster.node_claims}
    for node in cluster.nodes:
        if names.REGISTERED in node.labels and names.NODE_CLASS in node.labels and node.spec.provider_id not in claimed:
            fix = f"restore its NodeClaim, or give it up with `kubectl drain {node.name} --ignore-daemonsets`"
            yield failed(f"Node {node.name} has lost its NodeClaim", fix)


async def claims_and_machines(lke: LkeClient, instances: InstanceClient, kube: KubeClient) -> AsyncIterator[Finding]:
    # Machines first: a claim exists before its machine does, so a listed machine's claim cannot be missed.
    lke_pools = await _lke_pools(lke)
    tagged = await instances.tagged(instances.ownership.uid_tag)
    plain = [PlainMachine(instances, each) for each in tagged if not is_a_copy(each)]
    machines = [*(PoolMachine(lke, lke_pool) for lke_pool in lke_pools), *plain]
    node_claims = [node_claim for node_claim in (await kube.list(kinds.NODE_CLAIMS)).items if node_claim.ours]
    listed = {member.instance_id for machine in machines for member in machine.members}
    for node_claim in node_claims:
        number = instance_id(node_claim.status.provider_id)
        if number is None or number in listed or node_claim.leaving:
            continue
        instance, which = await instances.get(number), f"Linode {number} of NodeClaim {node_claim.name}"
        if instance is None:
            yield failed(f"{which} no longer exists", _MENDS_ITSELF)
        elif not instance.lke_cluster_id and not instances.is_ours(instance):
            fix = f"tag it {instances.ownership.uid_tag} if it is this cluster's, or Tenon can never delete it"
            yield failed(f"{which} lacks this cluster's tags", fix)
        elif instance.lke_cluster_id and all(
            node.instance_id != number for lke_pool in await _lke_pools(lke) for node in lke_pool.nodes
        ):
            fix = "put the pool's tags back, as docs/lifecycle.md lists them, or Tenon can never delete it"
            yield failed(f"{which} is in no pool with this cluster's tags", fix)
    for machine in machines:
        # It may have gone, and its claim after it, between the two lists.
        exists = lke.pool if machine.mode == "lke" else instances.get
        if (why := _why_surplus(machine, node_claims)) and await exists(machine.id):
            yield failed(f"{machine.title} {why}", "drain its node if it runs pods, and a running worker deletes it")
    for provider, report in [*leftovers(lke, lke_pools, node_claims), *await find_strays(instances, node_claims)]:
        if await instances.get(instance_id(provider) or 0):
            yield warning(*report.split(". ", 1))


async def _lke_pools(lke: LkeClient) -> list[LkePool]:
    return await lke.pools() if lke.cluster.id else []


async def claims_and_workflows(client: Client, kube: KubeClient, cluster: Cluster) -> AsyncIterator[Finding]:
    query = f"ExecutionStatus = 'Running' AND WorkflowType = '{NODE_CLAIM}'"
    listed = {each.id async for each in client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)}
    node_claims = {claim_workflow_id(node_claim.name): node_claim for node_claim in cluster.node_claims}
    # The list lags, so each mismatch is confirmed at both ends.
    unattended = [
        node_claim.name
        for workflow_id, node_claim in node_claims.items()
        if workflow_id not in listed
        and cluster.now - (node_claim.metadata.creation_timestamp or cluster.now) > _JUST_MADE
        if not await running(client, workflow_id) and await kube.get(kinds.NODE_CLAIMS, node_claim.name)
    ]
    if unattended:
        yield failed(f"NodeClaim {some_of(unattended)} has no running workflow", _MENDS_ITSELF)
    for workflow_id in sorted(listed - node_claims.keys()):
        if not await kube.get(kinds.NODE_CLAIMS, workflow_id.partition("/")[2]) and await running(client, workflow_id):
            fix = f"temporal workflow signal --workflow-id {workflow_id} --name changed"
            yield warning(f"the workflow {workflow_id} runs, but its NodeClaim has gone", fix)


def _why_surplus(machine: Machine, node_claims: Sequence[NodeClaim]) -> str:
    members = {member.instance_id for member in machine.members} - {None}
    if machine.owner is None or any(instance_id(each.status.provider_id) in members for each in node_claims):
        return ""
    owner = next((each for each in node_claims if claim_key(each.metadata.uid) == machine.owner), None)
    if owner is None:
        return "is billed, but no NodeClaim names it"
    record = launch_record(owner)
    is_second = record and record.names_another_than(machine.mode, machine.id)
    return f"is a second machine for NodeClaim {owner.name}" if is_second else ""
