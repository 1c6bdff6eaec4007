"""Previews where provisioning and disruption together would take a cluster, as if every wait had passed.

In the preview, nodes are ready as soon as they are bought, and pods land where they were planned.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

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
from domain.disruption.candidates import Candidate, Candidates, Findings, Proposal, find_candidates
from domain.disruption.search import propose, with_capacity_buffers
from domain.disruption.simulation import reannotated
from domain.disruption.validation import as_if_undecided
from domain.explain.why_kept import drain_blocker, why_each_stays
from domain.scheduling.limits import Usage
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.nodes.existing import ClaimInstanceTypes, expected_node
from domain.scheduling.results import Launch, Placement, Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

SURPLUS = "Surplus"

_OPEN = tuple(Condition(type=kind, status="True") for kind in (LAUNCHED, REGISTERED, INITIALIZED, READY))
_RUNNING = PodStatus(phase="Running", conditions=(Condition(type=READY, status="True"),))
_PENDING = PodStatus(conditions=(Condition(type="PodScheduled", status="False", reason="Unschedulable"),))


@dataclass(frozen=True)
class Preview:
    """The net change. A node that would be bought and given back again is not in it."""

    # The launches list the pods that end up on them, and `existing` those that end up on another of today's nodes.
    result: Results
    # The reason, by claim.
    removed: Mapping[str, str]
    # By Node, or by claim while it has none, why each of today's other nodes stays.
    kept: Mapping[str, str] = field(default_factory=dict)


def preview(
    cluster: Cluster, state: State, options: SchedulingOptions, after_each: Callable[[Proposal], None] = lambda _: None
) -> Preview:
    future = _SimulatedCluster(after_every_wait(cluster), state, options)
    planned = future.provision()
    # It ends, since each step removes a drifted node, lowers the price, or removes a node at no price.
    while proposal := future.next_disruption():
        removed = {each.name: proposal.reason for each in proposal.candidates}
        future.apply(proposal.launches, proposal.existing, removed)
        after_each(proposal)
        if any(pod.unschedulable for pod in future.cluster.pods):
            planned = future.provision()
        else:
            planned = replace(planned, unschedulable=())
    return future.change_from(cluster, planned)


class _SimulatedCluster:
    def __init__(self, cluster: Cluster, state: State, options: SchedulingOptions) -> None:
        self._state = state
        self.cluster = cluster
        self._options = options
        # No real name has a space.
        self._names = (f"new node {number:05}" for number in itertools.count())
        self._launched: dict[str, Launch] = {}
        self._removed: dict[str, str] = {}
        self._tried_in_vain: set[str] = set()
        self._last_search = Candidates((), {}, {}), Findings()

    def next_disruption(self) -> Proposal | None:
        nodes = with_capacity_buffers(find_candidates(self.cluster, self._state), self.cluster)
        nodes = replace(nodes, candidates=tuple(map(self._never_drifted_if_new, nodes.candidates)))
        findings = propose(self.cluster, nodes, self._options, exhaustive=True, tried_in_vain=self._tried_in_vain)
        self._tried_in_vain.update(findings.unconsolidatable)
        self._last_search = nodes, findings
        return findings.proposal

    def _never_drifted_if_new(self, candidate: Candidate) -> Candidate:
        """Drops the reason Drifted from a node that the preview bought, or it would be bought again without end."""
        if candidate.name not in self._launched:
            return candidate
        return replace(candidate, reasons=tuple(each for each in candidate.reasons if each != "Drifted"))

    def provision(self) -> Results:
        planned = plan_provisioning(self.cluster, self._options)
        reasons = {claim.name: self._why_it_goes(claim, planned) for claim in self.cluster.node_claims}
        removed = {name: why for name, why in reasons.items() if why}
        self.apply(planned.launches, planned.existing, removed)
        # Pods of those nodes that nothing was planned for have only now turned pending.
        return self.provision() if removed else planned

    def _why_it_goes(self, claim: NodeClaim, planned: Results) -> str:
        """Returns why the node goes, or "" if it stays, or if a pause or a pod would block its drain for good."""
        node = self.cluster.node_of(claim)
        why = claim.retiring or (SURPLUS if claim.name in planned.surplus_claims else "")
        if claim.deleting or (node and node.deleting):
            why = why or "Deleted"
        return "" if not why or drain_blocker(claim, self.cluster, self._state) else why

    def apply(self, launches: Iterable[Launch], placements: Iterable[Placement], removed: Mapping[str, str]) -> None:
        named = {next(self._names): launch for launch in launches}
        # A running pod that loses its node turns pending only if a controller makes it again.
        unowned = {pod.key for pod in self.cluster.pods if pod.spec.node_name and pod.controller is None}
        after = carried_out(self.cluster, launches=named, placements=placements, removed=removed)
        self.cluster = replace(after, pods=[pod for pod in after.pods if pod.spec.node_name or pod.key not in unowned])
        self._launched |= named
        self._removed |= removed

    def change_from(self, start: Cluster, last: Results) -> Preview:
        origins = {pod.key: pod for pod in start.pods}

        def arrivals(node: str) -> tuple[Pod, ...]:
            pods = (origins[pod.key] for pod in self.cluster.pods_on(node))
            return tuple(sorted((pod for pod in pods if pod.spec.node_name != node), key=lambda pod: pod.key))

        buffered = plan_provisioning(self.cluster, self._options).buffer_placements if start.buffers else ()
        buffer_pods = {each.claim: each.pods for each in buffered}
        launches = [
            replace(launch, pods=arrivals(name), elsewhere=(), buffer_pods=buffer_pods.get(name, ()))
            for name, launch in self._launched.items()
            if name not in self._removed
        ]
        existing = [
            Placement(node.name, claim.name if (claim := self.cluster.claim_of(node.name)) else "", pods)
            for node in self.cluster.nodes
            if node.name not in self._launched and (pods := arrivals(node.name))
        ]
        on_existing = tuple(each for each in buffered if each.claim not in self._launched)
        result = replace(
            last, launches=tuple(launches), existing=tuple(existing), surplus_claims=(), buffer_placements=on_existing
        )
        removed = {name: why for name, why in self._removed.items() if name not in self._launched}
        return Preview(result, removed, self._why_the_others_stay(start))

    def _why_the_others_stay(self, start: Cluster) -> dict[str, str]:
        nodes, findings = self._last_search
        reasons = why_each_stays(self.cluster, self._state, self._options, nodes, findings.unconsolidatable)
        staying = (claim for claim in start.node_claims if claim.name not in self._removed)
        kept = {(start.node_of(claim) or claim).name: reasons[claim.name] for claim in staying}
        unmanaged = (node.name for node in start.nodes if start.claim_of(node.name) is None)
        return kept | dict.fromkeys(unmanaged, "it has no NodeClaim, and Tenon removes only the nodes that it bought")


def after_every_wait(cluster: Cluster) -> Cluster:
    """Returns the cluster once `consolidateAfter`, paid hours, freezes and rates have passed, and PDBs recovered."""
    for decision in {each.id: each for each in filter(None, map(decision_of, cluster.node_claims))}.values():
        cluster = as_if_undecided(decision, cluster)
    guarded = Counter(pdb.key for pod in cluster.pods if pod.active for pdb in cluster.pdbs_covering(pod))
    pdbs = [_recovered(pdb, guarded[pdb.key]) for pdb in cluster.pdbs]
    pools = [_without_waits(pool, cluster) for pool in cluster.node_pools]
    return replace(cluster, node_pools=pools, pdbs=pdbs, disruption_starts={})


def carried_out(
    cluster: Cluster, *, launches: Mapping[str, Launch], placements: Iterable[Placement], removed: Collection[str]
) -> Cluster:
    """Returns the cluster with the changes made. A launch's key names both its claim and its Node."""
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
        bound_to(pod, places.get(pod.key, ""), cluster) if pod.key in places or pod.spec.node_name in gone else pod
        for pod in cluster.pods
        if pod.reschedulable or pod.spec.node_name not in gone
    ]
    return _all_open(replace(cluster, pods=moved))


def _recovered(pdb: PodDisruptionBudget, guarded: int) -> PodDisruptionBudget:
    """Returns the PodDisruptionBudget as it allows evictions again, unless it needs every pod that there is."""
    status, selector, least = pdb.status or PodDisruptionBudgetStatus(), pdb.spec.selector, pdb.spec.min_available
    if not status.expected_pods and selector and isinstance(least, int):
        status = PodDisruptionBudgetStatus(desired_healthy=least, expected_pods=guarded)
    allowed = max(1, status.disruptions_allowed, (status.current_healthy or 0) - status.desired_healthy)
    return pdb.model_copy(update={"status": status.model_copy(update={"disruptions_allowed": allowed})})


def _without_waits(pool: NodePool, cluster: Cluster) -> NodePool:
    def with_settings(**settings: object) -> NodePool:
        disruption = pool.spec.disruption.model_copy(update=settings)
        return pool.model_copy(update={"spec": pool.spec.model_copy(update={"disruption": disruption})})

    def lasts(budget: Budget) -> bool:
        alone = allowance(with_settings(budgets=(budget,)), replace(cluster, node_claims=()))
        frozen = [each for each in REASONS if any(rule.blocks_all(each, cluster.now) for rule in alone.rules)]
        endless = any(alone.opens_at(each, cluster.now) is None for each in frozen)
        return budget.schedule is None or bool(alone.problem) or endless

    wait = "Never" if pool.consolidate_after is None else "0s"
    ready = with_settings(consolidate_after=wait, budgets=tuple(filter(lasts, pool.spec.disruption.budgets)))
    return reannotated(ready, drop=[BILLING])


def _all_open(cluster: Cluster) -> Cluster:
    instance_types, usage = ClaimInstanceTypes(cluster), Usage(cluster)
    opened = {}
    for claim in cluster.node_claims:
        node = cluster.node_of(claim)
        if node is None or not claim.initialized:
            name = (node or claim).name
            labels, taints, allocatable = expected_node(claim, node, instance_types.of(claim))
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
    # With its pods in place, a claim's planned pods and its decision are done with.
    for_buffers = planned_pods(claim).buffers
    kept = planned_pods_annotation(PlannedPods(Counter(), {}, for_buffers)) if for_buffers else {}
    claim = reannotated(claim, add=kept, drop=[names.PLANNED_PODS, names.DECISION])
    if node is None:
        return claim
    metadata = claim.metadata.model_copy(update={"labels": node.labels})
    status = NodeClaimStatus(node_name=node.name, conditions=_OPEN)
    return claim.model_copy(update={"metadata": metadata, "status": status})


def bound_to(pod: Pod, node_name: str, cluster: Cluster) -> Pod:
    """Returns the pod, or its successor, as running on the node. With no node it is pending."""
    pod = cluster.predictions.recreated(pod) if pod.spec.node_name else pod
    return pod.model_copy(
        update={
            "metadata": pod.metadata.model_copy(update={"deletion_timestamp": None}),
            "spec": pod.spec.model_copy(update={"node_name": node_name}),
            "status": _RUNNING if node_name else _PENDING,
        }
    )
