"""Checks the NodePools and classes, and that claims, Nodes, machines and workflows match one another."""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta

from temporalio.client import Client

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.temporal import RPC_TIMEOUT, running
from activities.contract import NODE_CLAIM, claim_workflow_id
from domain.apis import names
from domain.apis.formatting import counted, some_of
from domain.cloudprovider.machine import Machine, is_a_copy
from domain.cloudprovider.tags import LONGEST_CLASS_NAME, LONGEST_POOL_NAME, LONGEST_TAG
from domain.explain.statuses import pool_conditions
from domain.nodeclaim.garbage_collection import Duplicate, Inventory
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.timing import Timing
from worker.cli.doctor.findings import Finding, failed, unless_any, warning

# A claim's workflow starts a moment after the claim exists.
_JUST_MADE = timedelta(seconds=10)
_MENDS_ITSELF = "a running worker fixes this within three minutes. If it stays, read the worker's log"


def claims_and_nodes(cluster: Cluster) -> Iterator[Finding]:
    settled = [claim for claim in cluster.node_claims if claim.registered and not claim.leaving]
    if nodeless := [claim.name for claim in settled if cluster.node_of(claim) is None]:
        yield failed(f"NodeClaim {some_of(nodeless)} has lost its Node", _MENDS_ITSELF)
    claimed = {claim.status.provider_id for claim in cluster.node_claims}
    for node in cluster.nodes:
        if names.REGISTERED in node.labels and names.NODE_CLASS in node.labels and node.spec.provider_id not in claimed:
            fix = f"restore its NodeClaim, or give it up with `kubectl drain {node.name} --ignore-daemonsets`"
            yield failed(f"Node {node.name} has lost its NodeClaim", fix)


async def claims_and_machines(lke: LkeClient, instances: InstanceClient, kube: KubeClient) -> AsyncIterator[Finding]:
    # Machines first: a claim exists before its machine does, so a listed machine's claim cannot be missed.
    lke_pools, tagged = await _lke_pools(lke), await instances.tagged()
    machines = [*lke_pools, *(each for each in tagged if each.owner and not is_a_copy(each))]
    claims = [claim for claim in (await kube.list(kinds.NODE_CLAIMS)).items if claim.ours]
    inventory = Inventory(machines, claims)
    for claim, number in (each for each in inventory.unlisted_claims() if not each[0].leaving):
        instance, which = await instances.get(number), f"Linode {number} of NodeClaim {claim.name}"
        if instance is None:
            yield failed(f"{which} no longer exists", _MENDS_ITSELF)
        elif not instance.lke_cluster_id and not instances.is_ours(instance):
            fix = f"tag it {instances.ownership.uid_tag} if it is this cluster's, or Tenon can never delete it"
            yield failed(f"{which} lacks this cluster's tags", fix)
        elif instance.lke_cluster_id and all(number not in each.instance_ids for each in await _lke_pools(lke)):
            yield failed(
                f"{which} is in no LKE pool with this cluster's tags",
                "restore the tags that docs/concepts/node-lifecycle.md lists, or Tenon can never delete that LKE pool",
            )
    for found in inventory.unwanted({}, Timing(), datetime.now(UTC)):
        machine, why = found.machine, "is billed, but no NodeClaim names it"
        if isinstance(found, Duplicate):
            why = f"is a second machine for NodeClaim {found.claim_name}"
        # It may have gone, and its claim after it, between the two lists.
        if await (lke.pool if machine.mode == "lke" else instances.get)(machine.id):
            yield failed(f"{machine.title} {why}", "drain its node if it runs pods, and a running worker deletes it")
    for number, report in [*inventory.leftovers(lke.cluster.id), *inventory.strays(instances.ownership, tagged)]:
        if await instances.get(number):
            yield warning(*report.split(". ", 1))


async def _lke_pools(lke: LkeClient) -> list[Machine]:
    return await lke.pools() if lke.cluster.id else []


async def claims_and_workflows(client: Client, kube: KubeClient, cluster: Cluster) -> AsyncIterator[Finding]:
    query = f"ExecutionStatus = 'Running' AND WorkflowType = '{NODE_CLAIM}'"
    listed = {each.id async for each in client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)}
    claims = {claim_workflow_id(claim.name): claim for claim in cluster.node_claims}
    # The list lags, so each mismatch is confirmed at both ends.
    unattended = [
        claim.name
        for workflow_id, claim in claims.items()
        if workflow_id not in listed and cluster.now - (claim.metadata.creation_timestamp or cluster.now) > _JUST_MADE
        if not await running(client, workflow_id) and await kube.get(kinds.NODE_CLAIMS, claim.name)
    ]
    if unattended:
        yield failed(f"NodeClaim {some_of(unattended)} has no running workflow", _MENDS_ITSELF)
    for workflow_id in sorted(listed - claims.keys()):
        if not await kube.get(kinds.NODE_CLAIMS, workflow_id.partition("/")[2]) and await running(client, workflow_id):
            fix = f"temporal workflow signal --workflow-id {workflow_id} --name changed"
            yield warning(f"the workflow {workflow_id} runs, but its NodeClaim has gone", fix)


def check_names(cluster: Cluster) -> list[Finding]:
    # A plain Linode has no tag for its class.
    classes = () if cluster.catalog.instances else cluster.node_classes
    named = [
        *(("NodePool", each.name, LONGEST_POOL_NAME) for each in cluster.node_pools),
        *(("LinodeNodeClass", each.name, LONGEST_CLASS_NAME) for each in classes),
    ]
    too_long = (
        failed(
            f"the name of {kind} {name} does not fit a Linode tag of {LONGEST_TAG} characters",
            f"create it again with a name of at most {longest} characters",
        )
        for kind, name, longest in named
        if len(name) > longest
    )
    return unless_any(too_long, "every name fits in its Linode tag")


def check_pools(cluster: Cluster, state: State, unreadable: list[str]) -> list[Finding]:
    return unless_any(
        _node_pool_findings(cluster, state, unreadable), f"{counted(len(cluster.node_pools), 'NodePool')} ready"
    )


def _node_pool_findings(cluster: Cluster, state: State, unreadable: list[str]) -> Iterator[Finding]:
    yield from (failed(error, "correct that field; until then Tenon ignores the object") for error in unreadable)
    if not cluster.node_pools:
        yield warning("there is no NodePool, so nothing is bought", "apply one, such as examples/production.yaml")
    for node_pool in cluster.node_pools:
        fix = f"fix the cause. After failed nodes, `tenon resume --node-pool {node_pool.name}` then tries again at once"
        problems = {each.message for each in pool_conditions(node_pool, cluster, state) if each.status == "False"}
        yield from (failed(f"NodePool {node_pool.name}: {problem}", fix) for problem in sorted(problems))
