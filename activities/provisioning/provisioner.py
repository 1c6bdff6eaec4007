"""One round of provisioning: plan, tell the pods, and create the claims."""

import asyncio
import json
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog
from temporalio import activity

from activities.clients.failures import Failures, describe
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.kinds import BUFFERS
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import PLANNING_SECONDS, POD_DECISION_SECONDS, UNFINISHED_PLANNING
from activities.clients.temporal import WorkflowClient
from activities.cluster import ClusterReader
from activities.contract import ADMITTED, Admission, ProvisioningRound, decision_workflow_id
from activities.provisioning.drafts import annotated, draft, name_launches
from activities.provisioning.sleep import SleepStep
from domain.apis import conditions, names
from domain.apis.decision import decision_of
from domain.apis.meta import Json
from domain.apis.nodeclaim import READY, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.patches import annotations_patch
from domain.apis.pod import Pod
from domain.disruption.deadlines import until_next_deadline
from domain.explain.capacity_buffers import BufferReport, buffer_reports
from domain.scheduling.culprits import find_culprit, without
from domain.scheduling.limits import over_limit
from domain.scheduling.results import RefusalCause, Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.failures import Chore, subject_of
from domain.state.options import SchedulingOptions
from domain.state.sleep import asleep
from domain.state.timing import Timing

log = structlog.get_logger()

SCALED_DOWN = "ScaledDown"

# Temporal warns at 512 KiB a payload.
_LARGEST_ADMISSION_BYTES = 400_000
# A plan that waited out a worker's death describes pods that may have gone.
_OLDEST_PLAN = timedelta(seconds=30)
# `Nominated` events are a courtesy, and must not crowd out the others in a burst.
_LONGEST_BACKLOG_FOR_NOMINATIONS = 100


@dataclass
class Provisioner:
    _kube: KubeClient
    _reader: ClusterReader
    _events: EventRecorder
    _workflows: WorkflowClient
    _failures: Failures
    _options: SchedulingOptions
    _timing: Timing
    # For the gauges: when the last round was planned, and how many pods it found no node for.
    last_round: tuple[datetime, int] | None = None

    @activity.defn(name="plan_nodes")
    async def plan_nodes(self) -> ProvisioningRound:
        cluster = await self._reader.snapshot()
        # First, so that no node is bought for pods that a node whose drain is called off has room for.
        if await SleepStep(self._kube, self._reader, self._events, self._failures).run(cluster):
            cluster = await self._reader.snapshot()
        state = self._reader.state
        results = await self._solve(cluster) if _might_need_nodes(cluster) else Results()
        for claim in filter(None, map(cluster.node_claim, results.surplus_claims)):
            await self._failures.attempt(claim, Chore.SCALE_DOWN, partial(self._scale_down, claim))
        manifests, admission = self._drafts(results, cluster), None
        self._report(results, cluster)
        await write_buffer_statuses(self._kube, results, cluster)
        if manifests:
            tracing.keep({"tenon.launches": len(manifests), "tenon.unschedulable_pods": len(results.unschedulable)})
            admission = Admission(manifests=manifests, planned_at=datetime.now(UTC), trace=tracing.hand_on())
        deadline = await asyncio.to_thread(until_next_deadline, cluster, state, self._options, self._timing)
        # What waiting pods and leaving nodes need changes with the clock in too many ways to foresee.
        # The end of a sleep is foreseen, so its pods cost no rounds all night.
        sleeping = {each.pod.key for each in results.unschedulable if each.cause is RefusalCause.ASLEEP}
        period = self._timing.provisioning_period if manifests or _has_pods_to_place(cluster, sleeping) else None
        self.last_round = cluster.now, len(results.unschedulable)
        return ProvisioningRound(
            admission=admission,
            more=len(manifests) < len(results.launches),
            unschedulable_pods=len(results.unschedulable),
            pauses=state.all_pauses(cluster),
            node_pools=tuple(pool.name for pool in cluster.node_pools),
            recheck=min(filter(None, (deadline, period)), default=None),
        )

    @activity.defn(name="create_claims")
    async def create_claims(self, admission: Admission) -> list[str]:
        """Creates the claims that the limits allow, and returns the names of those that now exist."""
        await self._reader.catch_up()
        cluster, admitted = await self._reader.snapshot(), []
        decisions = {each.id for each in filter(None, map(decision_of, cluster.node_claims))}
        if admission.decision and admission.decision not in decisions:
            # Undone since it asked.
            return []
        # The decision is still told, so that it finds the pause at once.
        paused = await self._reader.pause_undoing(admission.decision)
        for manifest, wanted in _readable(() if paused else admission.manifests):
            if cluster.node_claim(wanted.name) is None:
                if refusal := self._refusal(admission, wanted, cluster) or await self._create(
                    manifest, wanted, cluster
                ):
                    log.warning("NodeClaim not created", nodeclaim=wanted.name, why=refusal)
                    self._events.warning(cluster.node_pool(wanted.pool_name), "NodeClaimNotCreated", refusal)
                    continue
                log.info("created NodeClaim", nodeclaim=wanted.name, plan=wanted.instance_type)
                cluster = replace(cluster, node_claims=[*cluster.node_claims, wanted])
            admitted.append(wanted.name)
        if admission.decision:
            await self._workflows.signal(decision_workflow_id(admission.decision), ADMITTED)
        return admitted

    async def _solve(self, cluster: Cluster) -> Results:
        began = time.monotonic()
        UNFINISHED_PLANNING.set_function(lambda: time.monotonic() - began)
        try:
            with PLANNING_SECONDS.time():
                return await self._solve_without_culprits(cluster)
        finally:
            UNFINISHED_PLANNING.set_function(lambda: 0)

    async def _solve_without_culprits(self, cluster: Cluster) -> Results:
        """Plans, setting aside each pod or pool that makes the planner raise."""
        plan = partial(plan_provisioning, options=self._options)
        known = {each.subject for each in self._failures.current if each.step == Chore.PLAN}
        objects: list[Pod | NodePool] = [*cluster.pods, *cluster.node_pools] if known else []
        suspects = [each for each in objects if subject_of(each) in known]
        while True:
            set_aside = [each for each in suspects if not self._failures.is_due(each, Chore.PLAN)]
            rest = without(cluster, set_aside) if set_aside else cluster
            try:
                results = await asyncio.to_thread(plan, rest)
            except Exception as error:
                if (culprit := await asyncio.to_thread(find_culprit, rest, plan)) is None:
                    raise
                self._failures.record(culprit, Chore.PLAN, describe(error, about=subject_of(culprit)))
                cluster = without(cluster, [culprit])
                suspects = [each for each in suspects if each is not culprit]
                continue
            for each in (each for each in suspects if each not in set_aside):
                self._failures.clear(each, Chore.PLAN)
            return results

    async def _scale_down(self, claim: NodeClaim) -> None:
        if not await self._reader.pauses([claim]):
            await self._kube.patch(kinds.NODE_CLAIMS, claim, annotations_patch(claim, {names.RETIRING: SCALED_DOWN}))

    def _drafts(self, results: Results, cluster: Cluster) -> tuple[Json, ...]:
        manifests: list[Json] = []
        size = 0
        due = (launch for launch in results.launches if self._failures.is_due(launch.pool, Chore.CREATE))
        for name, launch in name_launches(due, cluster).items():
            manifest = draft(name, launch, cluster)
            size += len(json.dumps(manifest))
            if manifests and size > _LARGEST_ADMISSION_BYTES:
                break
            manifests.append(manifest)
            self._tell_nominated(launch.pods, f"nodeclaim/{name}")
            _time_decisions(launch.pods)
        return tuple(manifests)

    def _report(self, results: Results, cluster: Cluster) -> None:
        for refusal in results.unschedulable:
            message = f"Failed to schedule pod: {refusal.reason}"
            self._events.warning(refusal.pod, "FailedScheduling", message, quiet=timedelta(minutes=5))
        for pool in map(cluster.node_pool, results.pools_without_instance_types):
            message = "No available instance type meets the NodePool's requirements"
            self._events.warning(pool, "NoCompatibleInstanceTypes", message, quiet=timedelta(minutes=1))
        for placement in results.existing:
            place = f"nodeclaim/{placement.claim}" if placement.claim else f"node/{placement.node}"
            self._tell_nominated(placement.pods, place)

    def _tell_nominated(self, pods: Iterable[Pod], place: str) -> None:
        for pod in pods:
            if pod.unschedulable and self._events.backlog < _LONGEST_BACKLOG_FOR_NOMINATIONS:
                self._events.normal(pod, "Nominated", f"Pod should schedule on: {place}")

    def _refusal(self, admission: Admission, wanted: NodeClaim, cluster: Cluster) -> str | None:
        # Replacements stay valid for as long as their decision does, which rechecks the fit before it evicts.
        if not admission.decision and datetime.now(UTC) - admission.planned_at > _OLDEST_PLAN:
            return "the scheduling result is out of date, so scheduling will run again"
        pool = cluster.node_pool(wanted.pool_name)
        if pool is None or pool.deleting:
            return f"NodePool {wanted.pool_name} has been deleted"
        if sleep := asleep(pool, cluster):
            return str(sleep)
        return over_limit(wanted, cluster, self._options)

    async def _create(self, manifest: Json, wanted: NodeClaim, cluster: Cluster) -> str | None:
        """Creates the claim, or says why not. A pool whose claims are refused must not hold up the others."""
        pool = cluster.node_pool(wanted.pool_name) or f"nodepool/{wanted.pool_name}"
        # The signaler starts the claim's workflow, and finds the trace on the claim.
        if trace := tracing.hand_on():
            manifest = annotated(manifest, {names.TRACE: trace})

        async def create() -> None:
            if await self._kube.create(kinds.NODE_CLAIMS, manifest) is None:
                # An earlier attempt's call landed late. Reading the claim puts it into the next round's snapshot.
                await self._kube.get(kinds.NODE_CLAIMS, wanted.name)

        await self._failures.attempt(pool, Chore.CREATE, create)
        failure = self._failures.of(pool, Chore.CREATE)
        # After a 5xx the claim may exist all the same, and must then count towards the limits.
        if failure and await self._kube.get(kinds.NODE_CLAIMS, wanted.name) is None:
            return f"Kubernetes refused the NodeClaim: {failure.message}"
        return None


def _has_pods_to_place(cluster: Cluster, other_than: Collection[str] = ()) -> bool:
    leaving = any(claim.leaving for claim in cluster.node_claims) or any(node.deleting for node in cluster.nodes)
    waiting = (pod.unschedulable and pod.key not in other_than for pod in cluster.pods)
    return leaving or bool(cluster.migrating) or any(waiting)


def _might_need_nodes(cluster: Cluster) -> bool:
    return _has_pods_to_place(cluster) or any(pool.static for pool in cluster.node_pools) or bool(cluster.buffers)


def _readable(manifests: Iterable[Json]) -> Iterator[tuple[Json, NodeClaim]]:
    """Skips what is no NodeClaim. It came in a signal, and raising would be retried for ever with spending locked."""
    for manifest in manifests:
        with suppress(ValueError):
            if (claim := NodeClaim.model_validate(manifest)).name:
                yield manifest, claim


def _time_decisions(pods: Iterable[Pod]) -> None:
    now = datetime.now(UTC)
    for pod in pods:
        if pod.unschedulable and (tried := pod.status.condition("PodScheduled")) and tried.last_transition_time:
            POD_DECISION_SECONDS.observe(max(0, (now - tried.last_transition_time).total_seconds()))


async def write_buffer_statuses(kube: KubeClient, result: Results, cluster: Cluster) -> None:
    for report in buffer_reports(cluster, result) if cluster.buffers else ():
        if changes := _changes(report, cluster):
            try:
                await kube.patch(BUFFERS, report.sized.buffer, {"status": changes}, status=True)
            except KubeError as error:
                # The CRD may be someone else's, and a status that it refuses must not hold up a launch.
                log.warning("status not written", error=str(error))


def _changes(report: BufferReport, cluster: Cluster) -> Json:
    buffer = report.sized.buffer
    merged = conditions.merged(
        buffer.status.conditions,
        report.conditions,
        ready_when=(),
        generation=buffer.metadata.generation,
        now=cluster.now,
    )
    wanted = {
        "podTemplateRef": buffer.spec.pod_template_ref and buffer.spec.pod_template_ref.to_wire(),
        "podTemplateGeneration": report.sized.generation,
        "replicas": len(report.sized.pods),
        "provisioningStrategy": buffer.spec.provisioning_strategy,
        "conditions": [each.to_wire() for each in merged if each.type != READY],
    }
    written = buffer.status.to_wire()
    return {name: value for name, value in wanted.items() if written.get(name) != value}
