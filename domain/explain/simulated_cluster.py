"""A cluster in which plans come true at once: nodes are ready as they are bought, and pods land where planned."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from domain.apis import names
from domain.apis.core import Node, NodeSpec, NodeStatus
from domain.apis.decision import REASONS, decision_of
from domain.apis.meta import Condition, ObjectMeta
from domain.apis.names import BILLING
from domain.apis.nodeclaim import INITIALIZED, LAUNCHED, READY, REGISTERED, NodeClaim, NodeClaimStatus
from domain.apis.nodepool import Budget, NodePool
from domain.apis.planned_pods import PlannedPods, planned_pods, planned_pods_annotation
from domain.apis.pod import Pod, PodStatus
from domain.apis.workloads import PodDisruptionBudget, PodDisruptionBudgetStatus
from domain.disruption.budgets import allowance
from domain.disruption.validation import as_if_undecided
from domain.scheduling.limits import Usage
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.nodes.existing import ClaimPlans, expected_node
from domain.scheduling.results import Launch, Placement
from domain.state.cluster import Cluster

_OPEN = tuple(Condition(type=kind, status="True") for kind in (LAUNCHED, REGISTERED, INITIALIZED, READY))
_RUNNING = PodStatus(phase="Running", conditions=(Condition(type=READY, status="True"),))
_PENDING = PodStatus(conditions=(Condition(type="PodScheduled", status="False", reason="Unschedulable"),))


def after_every_wait(cluster: Cluster) -> Cluster:
    """`consolidateAfter`, paid hours and freezes that end have ended, and spent PodDisruptionBudgets have recovered."""
    for decision in {each.id: each for each in filter(None, map(decision_of, cluster.node_claims))}.values():
        cluster = as_if_undecided(decision, cluster)
    pdbs = [_recovered(pdb, cluster) for pdb in cluster.pdbs]
    return replace(cluster, node_pools=[_without_waits(pool, cluster) for pool in cluster.node_pools], pdbs=pdbs)


def carried_out(
    cluster: Cluster,
    *,
    launches: Mapping[str, Launch],
    placements: Iterable[Placement],
    removed: Collection[str],
) -> Cluster:
    """A launch's key names both its claim and its Node. Pods of removed claims that have no place turn pending."""
    gone = {node.name for claim in cluster.node_claims if claim.name in removed and (node := cluster.node_of(claim))}
    places = {pod.key: each.node for each in placements for pod in each.pods}
    places |= {pod.key: name for name, launch in launches.items() for pod in launch.pods}
    bought = [NodeClaim.model_validate(claim_manifest(launch, name, cluster)) for name, launch in launches.items()]
    cluster = replace(
        cluster,
        node_claims=[*(claim for claim in cluster.node_claims if claim.name not in removed), *bought],
        nodes=[node for node in cluster.nodes if node.name not in gone],
    )
    moved = [
        _moved(pod, places.get(pod.key, ""), cluster) if pod.key in places or pod.spec.node_name in gone else pod
        for pod in cluster.pods
        if pod.reschedulable or pod.spec.node_name not in gone
    ]
    return _all_open(replace(cluster, pods=moved))


def _recovered(pdb: PodDisruptionBudget, cluster: Cluster) -> PodDisruptionBudget:
    """It allows evictions again, unless it needs every pod that there is."""
    status, selector, least = pdb.status or PodDisruptionBudgetStatus(), pdb.spec.selector, pdb.spec.min_available
    if not status.expected_pods and selector and isinstance(least, int):
        guarded = sum(
            pod.active and pod.namespace == pdb.namespace and selector.matches(pod.labels) for pod in cluster.pods
        )
        status = PodDisruptionBudgetStatus(desired_healthy=least, expected_pods=guarded)
    return pdb.model_copy(update={"status": status.model_copy(update={"disruptions_allowed": 1})})


def _without_waits(pool: NodePool, cluster: Cluster) -> NodePool:
    def with_settings(**settings: object) -> NodePool:
        disruption = pool.spec.disruption.model_copy(update=settings)
        return pool.model_copy(update={"spec": pool.spec.model_copy(update={"disruption": disruption})})

    def lasts(budget: Budget) -> bool:
        alone = allowance(with_settings(budgets=(budget,)), replace(cluster, node_claims=()))
        frozen = [each for each in REASONS if any(rule.holds_all(each, cluster.now) for rule in alone.rules)]
        endless = any(alone.opens_at(each, cluster.now) is None for each in frozen)
        return budget.schedule is None or bool(alone.problem) or endless

    wait = "Never" if pool.consolidate_after is None else "0s"
    ready = with_settings(consolidate_after=wait, budgets=tuple(filter(lasts, pool.spec.disruption.budgets)))
    annotations = {key: text for key, text in pool.annotations.items() if key != BILLING}
    return ready.model_copy(update={"metadata": pool.metadata.model_copy(update={"annotations": annotations})})


def _all_open(cluster: Cluster) -> Cluster:
    plans, usage = ClaimPlans(cluster), Usage(cluster)
    opened = {}
    for claim in cluster.node_claims:
        node = cluster.node_of(claim)
        if node is None or not claim.initialized:
            name = (node or claim).name
            labels, taints, allocatable = expected_node(claim, node, plans.of(claim))
            room = {"allocatable": allocatable, "capacity": usage.of_claim(claim)}
            opened[claim.name] = Node(
                metadata=ObjectMeta(name=name, labels={names.HOSTNAME: name, **labels}),
                spec=NodeSpec(taints=taints),
                status=NodeStatus(conditions=_OPEN[-1:]).model_copy(update=room),
            )
    nodes = {node.name: node for node in (*cluster.nodes, *opened.values())}
    claims = [_opened(claim, opened.get(claim.name)) for claim in cluster.node_claims]
    return replace(cluster, node_claims=claims, nodes=list(nodes.values()))


def _opened(claim: NodeClaim, node: Node | None) -> NodeClaim:
    # With its pods in place, a claim's plan and its decision are done with.
    annotations = {
        key: text for key, text in claim.annotations.items() if key not in (names.PLANNED_PODS, names.DECISION)
    }
    if headroom := planned_pods(claim).headroom:
        annotations |= planned_pods_annotation(PlannedPods(Counter(), {}, headroom))
    metadata, status = claim.metadata.model_copy(update={"annotations": annotations}), claim.status
    if node:
        metadata = metadata.model_copy(update={"labels": node.labels})
        status = NodeClaimStatus(node_name=node.name, conditions=_OPEN)
    return claim.model_copy(update={"metadata": metadata, "status": status})


def _moved(pod: Pod, node_name: str, cluster: Cluster) -> Pod:
    pod = cluster.predictions.recreated(pod) if pod.spec.node_name else pod
    return pod.model_copy(
        update={
            "metadata": pod.metadata.model_copy(update={"deletion_timestamp": None}),
            "spec": pod.spec.model_copy(update={"node_name": node_name}),
            "status": _RUNNING if node_name else _PENDING,
        }
    )
