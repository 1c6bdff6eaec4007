"""Choosing the next disruption, and reserving its budget."""

import asyncio
import time

import structlog

from activities.clients.kube import kinds
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import SEARCH_SECONDS, consolidation_type
from activities.cluster import Services
from activities.contract import DisruptionPlan
from activities.disruption.events import report_blocks, report_candidates, report_unconsolidatable
from activities.disruption.search_throttle import SearchThrottle
from activities.provisioning.drafts import draft, name_launches, random_suffix
from domain.apis import names
from domain.apis.decision import REASONS, Decision, Member, decision_of
from domain.apis.patches import annotations_patch
from domain.disruption.candidates import Candidates, find_candidates
from domain.disruption.loop_guard import LOOP_GUARD_MESSAGE, MoveHistory, extended
from domain.disruption.proposal import Proposal
from domain.disruption.search import eligible_candidates, propose, with_capacity_buffers
from domain.disruption.simulation import SEARCH_AGAIN_SECONDS
from domain.state.cluster import Cluster

log = structlog.get_logger()


class Searcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._right_of_way = SearchThrottle(services.cache.pods, services.timing)
        self._streak: MoveHistory | None = None
        self._fruitless: tuple[object, float] | None = None

    async def search(self) -> DisruptionPlan | None:
        services, yielder = self._services, self._right_of_way.for_one_search()
        await asyncio.to_thread(yielder.give_way)
        cluster = await services.snapshot()
        view = await asyncio.to_thread(eligible_candidates, cluster, services.cache.state, services.options)
        report_blocks(services, view, cluster)
        if not view.candidates:
            return None
        # The search is the dearest thing the worker does, and a cluster that has not changed gives the same answer.
        situation = _situation(view, cluster)
        if self._fruitless and self._fruitless[0] == situation and time.monotonic() < self._fruitless[1]:
            return None
        cluster, state = await services.fresh_snapshot()
        began, options = time.monotonic() - yielder.waited_seconds, services.options
        findings = await asyncio.to_thread(
            lambda: propose(
                cluster, eligible_candidates(cluster, state, options), options, before_each_trial=yielder.give_way
            )
        )
        proposal = findings.proposal
        _time_search(proposal, view, time.monotonic() - yielder.waited_seconds - began)
        kept = findings.unconsolidatable
        if proposal and proposal.reason == "Underutilized":
            self._streak = await asyncio.to_thread(extended, self._streak, proposal, cluster)
            if self._streak.futile:
                kept, proposal = {each.name: LOOP_GUARD_MESSAGE for each in proposal.candidates}, None
        if proposal is None:
            report_unconsolidatable(services, kept, cluster)
            self._fruitless = situation, time.monotonic() + SEARCH_AGAIN_SECONDS
            return None
        return _plan(proposal, cluster)


async def reserve(services: Services, plan: DisruptionPlan) -> bool:
    """Records the decision on its candidates, which spends their budget, and starts its workflow."""
    decision = plan.decision
    cluster, state = await services.fresh_snapshot()
    claims = [claim for member in decision.candidates if (claim := cluster.node_claim(member.claim))]
    # A retry finds some of them recorded already. The decision's own validation then has the last word.
    if not any((recorded := decision_of(claim)) and recorded.id == decision.id for claim in claims):
        view = await asyncio.to_thread(lambda: with_capacity_buffers(find_candidates(cluster, state), cluster))
        chosen = {claim.name for claim in claims}
        allowed = view.within_budget(
            (each for each in view.eligible(decision.reason) if each.name in chosen), decision.reason
        )
        if len(allowed) < len(decision.candidates):
            return False
    record = {**decision.to_annotation(), names.TRACE: tracing.hand_on() or None}
    for claim in claims:
        await services.kube.update(
            kinds.NODE_CLAIMS, claim, lambda current: {} if decision_of(current) else annotations_patch(current, record)
        )
    await services.workflows.start_decision(plan)
    if decision.reason != "Drifted":
        report_candidates(services, decision, cluster)
    log.info("decided to disrupt", decision=decision.id, summary=decision.summary)
    return True


def _plan(proposal: Proposal, cluster: Cluster) -> DisruptionPlan:
    def member(claim: str, pool: str, plan: str) -> Member:
        billed, overlaid = cluster.catalog.hourly_price(plan) or 0, cluster.catalog.overlay_price(plan, pool)
        return Member(claim=claim, node_pool=pool, plan=plan, hourly_price=billed, overlay_price=overlaid)

    launches = name_launches(proposal.launches, cluster)
    decision = Decision(
        id=f"{proposal.reason.lower()}-{random_suffix(8)}",
        reason=proposal.reason,
        decided_at=cluster.now,
        candidates=tuple(member(each.name, each.pool.name, each.claim.instance_type) for each in proposal.candidates),
        replacements=tuple(member(name, each.pool.name, each.instance_type.name) for name, each in launches.items()),
        pods_to_move=sum(len(each.pods) for each in proposal.candidates),
    )
    drafts = tuple(draft(name, launch, cluster) for name, launch in launches.items())
    for manifest in drafts:
        manifest["metadata"]["annotations"][names.BOUGHT_FOR] += f" ({decision.summary})"
    return DisruptionPlan(decision=decision, replacements=drafts, trace=tracing.hand_on())


def _time_search(proposal: Proposal | None, view: Candidates, seconds: float) -> None:
    # A search that finds nothing has gone on to the last reason that has candidates.
    reason = proposal.reason if proposal else next(filter(view.eligible, reversed(REASONS)))
    candidates = proposal.candidates if proposal else view.eligible(reason)
    SEARCH_SECONDS.labels(reason.lower(), consolidation_type(reason, len(candidates))).observe(seconds)


def _situation(view: Candidates, cluster: Cluster) -> int:
    """A fingerprint of all that a search depends on."""
    versioned = (*cluster.node_pools, *cluster.node_classes, *cluster.daemon_sets, *cluster.pdbs, *cluster.overlays)
    buffered = (*cluster.buffers, *cluster.pod_templates, *cluster.scalables) if cluster.buffers else ()
    return hash(
        (
            frozenset((each.name, each.reasons) for each in view.candidates),
            frozenset(view.budget.items()),
            frozenset((each.metadata.uid, each.metadata.generation) for each in (*versioned, *buffered)),
            # A cap or a way of billing is an annotation, which changes no generation.
            frozenset((each.name, *each.annotations.items()) for each in cluster.node_pools),
            frozenset((each.name, each.metadata.resource_version) for each in cluster.node_claims),
            frozenset((each.name, each.ready, each.spec.taints) for each in cluster.nodes),
            frozenset(
                (each.metadata.uid, each.spec.node_name, each.active, each.unschedulable) for each in cluster.pods
            ),
            cluster.catalog.unavailable,
            cluster.catalog.linode_types,
            cluster.predictions.fingerprint,
            frozenset(cluster.device_problems.items()),
            frozenset(each.metadata.resource_version for each in cluster.resource_slices),
        )
    )
