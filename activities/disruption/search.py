"""The `scheduling` workflow's part in disruption: it chooses the next one, and reserves its budget."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import structlog
from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.informer import Informer
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import SEARCH_SECONDS, consolidation_type
from activities.clients.temporal import WorkflowClient
from activities.cluster import ClusterReader
from activities.contract import DisruptionPlan
from activities.provisioning.drafts import draft, name_launches, random_suffix
from domain.apis import names
from domain.apis.decision import REASONS, Decision, Member, belongs_to, decision_of
from domain.apis.patches import annotations_patch
from domain.apis.pod import Pod
from domain.disruption.candidates import Candidates, Findings, Proposal, find_candidates
from domain.disruption.hourly_billing import is_due
from domain.disruption.loop_guard import LOOP_GUARD_MESSAGE, MoveHistory, makes_room, with_move, without_making_room
from domain.disruption.search import eligible_candidates, propose, with_capacity_buffers, without_failing
from domain.disruption.simulation import SEARCH_AGAIN_SECONDS
from domain.pods.protection import do_not_disrupt, do_not_disrupt_for, has_invalid_do_not_disrupt
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions
from domain.state.sleep import sleeps
from domain.state.timing import Timing
from domain.validation.annotations import mistakes

# A launch takes one `batch_idle` to gather its pods, and less than two more to reach its create call.
_BATCH_IDLES_A_LAUNCH = 3

log = structlog.get_logger()

# For what stays true for a pod's whole life. Kubernetes keeps an event for an hour.
_RARELY = timedelta(minutes=50)

# A mistake in a large workload's template must not crowd out every other event.
_MOST_PODS_TOLD = 20


class SearchThrottle:
    def __init__(self, pods: Informer[Pod], timing: Timing) -> None:
        # In this search. It is limited, or a cluster that always has a new pod would never be searched.
        self.waited_seconds = 0.0
        self._most_seconds = timing.batch_max.total_seconds()
        self._launch_seconds = _BATCH_IDLES_A_LAUNCH * timing.batch_idle.total_seconds()
        self._launching_until = 0.0
        pods.on_change(self._on_pod)

    def wait(self) -> None:
        """Blocks while a launch is under way, so it is for the search's own thread."""
        while (seconds := min(self._launching_until - time.monotonic(), self._most_seconds - self.waited_seconds)) > 0:
            time.sleep(seconds)
            self.waited_seconds += seconds

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if starts_waiting(old, new):
            self._launching_until = time.monotonic() + self._launch_seconds


def starts_waiting(old: Pod | None, new: Pod | None) -> bool:
    return new is not None and new.unschedulable and not (old and old.unschedulable)


@dataclass
class DisruptionSearch:
    _kube: KubeClient
    _reader: ClusterReader
    _events: EventRecorder
    _workflows: WorkflowClient
    _throttle: SearchThrottle
    _failures: Failures
    _options: SchedulingOptions
    _moves: MoveHistory | None = None
    _moves_for_room: MoveHistory | None = None
    # The search is the dearest thing the worker does, and a cluster that has not changed gives the same answer.
    _skip_if_unchanged: tuple[int, float] = 0, 0

    @activity.defn(name="find_disruption")
    async def find_disruption(self) -> DisruptionPlan | None:
        started, throttle = time.monotonic(), self._throttle
        throttle.waited_seconds = 0
        await asyncio.to_thread(throttle.wait)
        cluster = await self._reader.snapshot()
        found = await asyncio.to_thread(eligible_candidates, cluster, self._reader.state, self._options)
        found = without_failing(found, self._failures.current, cluster)
        report_blocks(self._events, found, cluster)
        unchanged, until = self._skip_if_unchanged
        if not found.candidates or ((fingerprint := _fingerprint(found, cluster)) == unchanged and started < until):
            return None
        began = time.monotonic() - throttle.waited_seconds
        findings = await asyncio.to_thread(self._propose, cluster, found)
        if findings.proposal and makes_room(findings.proposal, cluster):
            self._moves_for_room = await asyncio.to_thread(with_move, self._moves_for_room, findings.proposal, cluster)
            if self._moves_for_room.tripped:
                others = without_making_room(found, cluster)
                report_blocks(self._events, others, cluster)
                findings = await asyncio.to_thread(self._propose, cluster, others)
        proposal, kept = findings.proposal, findings.unconsolidatable
        _time_search(proposal, found, time.monotonic() - throttle.waited_seconds - began)
        if proposal and proposal.reason == "Underutilized":
            self._moves = await asyncio.to_thread(with_move, self._moves, proposal, cluster)
            if self._moves.tripped:
                kept, proposal = {each.name: LOOP_GUARD_MESSAGE for each in proposal.candidates}, None
        if proposal is None:
            report_unconsolidatable(self._events, kept, cluster)
            self._skip_if_unchanged = fingerprint, started + SEARCH_AGAIN_SECONDS
            return None
        return _plan(proposal, cluster)

    def _propose(self, cluster: Cluster, found: Candidates) -> Findings:
        return propose(cluster, found, self._options, before_each_simulation=self._throttle.wait)

    @activity.defn(name="reserve_disruption")
    async def reserve_disruption(self, plan: DisruptionPlan) -> bool:
        """Records the decision on its candidates, which spends their budget, and starts its workflow."""
        await self._reader.catch_up()
        decision, cluster, state = plan.decision, await self._reader.snapshot(), self._reader.state
        claims = [claim for member in decision.candidates if (claim := cluster.node_claim(member.claim))]
        # A retry finds some of them recorded already. The decision's own validation then has the last word.
        if not any(belongs_to(claim, decision) for claim in claims):
            found = await asyncio.to_thread(lambda: with_capacity_buffers(find_candidates(cluster, state), cluster))
            chosen = (each for each in found.eligible(decision.reason) if each.name in {claim.name for claim in claims})
            if len(found.within_budget(chosen, decision.reason)) < len(decision.candidates):
                return False
        record = {**decision.to_annotation(), names.TRACE: tracing.hand_on() or None}
        for place, claim in enumerate(claims):
            with self._failures.isolated(claim, Chore.CHOOSE):
                await self._kube.update(
                    kinds.NODE_CLAIMS, claim, lambda it: {} if decision_of(it) else annotations_patch(it, record)
                )
            if self._failures.of(claim, Chore.CHOOSE):
                # A dead webhook takes seconds to refuse each. The decision's validation drops those left unmarked.
                if place == 0:
                    return False
                break
        await self._workflows.start_decision(plan)
        if decision.reason != "Drifted":
            report_candidates(self._events, decision, cluster)
        log.info("decided to disrupt", decision=decision.id, summary=decision.summary)
        return True


def _plan(proposal: Proposal, cluster: Cluster) -> DisruptionPlan:
    def member(claim: str, pool: str, instance_type: str) -> Member:
        billed, overlaid = (
            cluster.catalog.hourly_price(instance_type) or 0,
            cluster.catalog.overlay_price(instance_type, pool),
        )
        node = existing.status.node_name if (existing := cluster.node_claim(claim)) else ""
        prices = {"hourly_price": billed, "overlay_price": overlaid}
        return Member.model_validate({"claim": claim, "node": node, "node_pool": pool, "plan": instance_type, **prices})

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


def _time_search(proposal: Proposal | None, found: Candidates, seconds: float) -> None:
    # A search that finds nothing has gone on to the last reason that has candidates.
    reason = proposal.reason if proposal else next(filter(found.eligible, reversed(REASONS)))
    candidates = proposal.candidates if proposal else found.eligible(reason)
    SEARCH_SECONDS.labels(reason.lower(), consolidation_type(reason, len(candidates))).observe(seconds)


def _fingerprint(found: Candidates, cluster: Cluster) -> int:
    """Returns a hash of all that a search depends on."""
    versioned = (*cluster.node_pools, *cluster.node_classes, *cluster.daemon_sets, *cluster.pdbs, *cluster.overlays)
    buffered = (*cluster.buffers, *cluster.pod_templates, *cluster.scalables) if cluster.buffers else ()
    return hash(
        (
            frozenset((each.name, each.reasons, is_due(each, cluster)) for each in found.candidates),
            frozenset(found.budget.items()),
            frozenset(found.rate.items()),
            frozenset((name, sleep.waking) for name, sleep in sleeps(cluster).items()),
            frozenset((each.metadata.uid, each.metadata.generation) for each in (*versioned, *buffered)),
            # A cap or a way of billing is an annotation, which changes no generation.
            frozenset((each.name, *each.annotations.items()) for each in cluster.node_pools),
            frozenset((each.name, each.metadata.resource_version) for each in cluster.node_claims),
            frozenset((each.name, each.ready, each.spec.taints) for each in cluster.nodes),
            frozenset(
                (each.metadata.uid, each.spec.node_name, each.active, each.unschedulable) for each in cluster.pods
            ),
            cluster.catalog.unavailable,
            frozenset(cluster.catalog.failures.items()),
            cluster.catalog.linode_types,
            cluster.predictions.fingerprint,
            frozenset(cluster.device_problems.items()),
            frozenset(each.metadata.resource_version for each in cluster.resource_slices),
        )
    )


def report_blocks(events: EventRecorder, found: Candidates, cluster: Cluster) -> None:
    for name, standing in found.kept.items():
        claim = cluster.node_claim(name)
        if claim and standing.blocked:
            for about in (claim, cluster.node_of(claim)):
                events.normal(about, "DisruptionBlocked", f"Not disrupted: {standing.why}")
    for pool_name, reason in {(each.pool.name, reason) for each in found.candidates for reason in each.reasons}:
        if found.budget[pool_name, reason] == 0:
            message = f"No allowed disruptions for disruption reason {reason}"
            events.normal(cluster.node_pool(pool_name), "DisruptionBlocked", message, quiet=timedelta(minutes=1))
    for pod in cluster.pods:
        if names.DO_NOT_DISRUPT in pod.annotations and pod.active:
            _report_protection(events, pod, cluster)
    report_mistakes(events, cluster)


def report_unconsolidatable(events: EventRecorder, reasons: Mapping[str, str], cluster: Cluster) -> None:
    for name, why in reasons.items():
        if claim := cluster.node_claim(name):
            for about in (claim, cluster.node_of(claim)):
                events.normal(about, "Unconsolidatable", f"Kept: {why}", quiet=timedelta(minutes=15))


def report_candidates(events: EventRecorder, decision: Decision, cluster: Cluster) -> None:
    for member in decision.candidates:
        if claim := cluster.node_claim(member.claim):
            for about in (claim, cluster.node_of(claim)):
                events.normal(about, "ConsolidationCandidate", f"disruption/{decision.id}: {decision.summary}")


def _report_protection(events: EventRecorder, pod: Pod, cluster: Cluster) -> None:
    if has_invalid_do_not_disrupt(pod):
        message = f'{names.DO_NOT_DISRUPT} must be "true" or a duration such as 30m, so this pod is not protected'
        events.warning(pod, "InvalidDoNotDisruptAnnotation", message, quiet=_RARELY)
    elif do_not_disrupt_for(pod) and pod.status.start_time:
        if protection := do_not_disrupt(pod, cluster.now):
            events.normal(pod, "DoNotDisruptUntil", protection, quiet=_RARELY)
        else:
            events.normal(pod, "DoNotDisruptGracePeriodElapsed", "The pod may now be disrupted", quiet=_RARELY)


def report_mistakes(events: EventRecorder, cluster: Cluster) -> None:
    for mistake in mistakes(cluster):
        for about in mistake.on[:_MOST_PODS_TOLD]:
            events.warning(about, "InvalidAnnotation", mistake.message, quiet=_RARELY)
