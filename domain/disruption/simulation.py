"""Simulates the removal of some nodes, beside everything else that is under way."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import TypeVar

from domain.apis import names
from domain.apis.decision import Reason
from domain.apis.meta import KubeObject, format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.apis.quantity import fits, total
from domain.disruption.candidates import (
    Candidate,
    KeepCause,
    Obstacle,
    Proposal,
    consolidatable_at,
    pods_unchanged_since,
)
from domain.disruption.drift import is_only_outdated, is_only_too_full, nodes_to_be_upgraded
from domain.disruption.hourly_billing import is_hourly, move_window_opens
from domain.pods.protection import Protections
from domain.pods.requests import pod_requests
from domain.scheduling.capacity_buffers import buffer_key
from domain.scheduling.nodes.existing import is_tainted_candidate
from domain.scheduling.nodes.offerings import OPEN_NODE_LABELS, pool_labels
from domain.scheduling.pods.node_rules import NodeTraits
from domain.scheduling.results import Launch, Refusal, RefusalCause, Results
from domain.scheduling.scheduler import Simulator, place_without_buying, placements_of, pods_among
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

T = TypeVar("T")
ObjectT = TypeVar("ObjectT", bound=KubeObject)

# A search that found nothing is repeated this often, even if the cluster has not changed.
SEARCH_AGAIN_SECONDS = 300
# Pods that have run for longer than this are assumed to stay.
_LONGEST_JOB = timedelta(hours=1)


class Simulation:
    def __init__(
        self,
        cluster: Cluster,
        options: SchedulingOptions,
        *,
        exhaustive: bool = False,
        before_each: Callable[[], None] = lambda: None,
    ) -> None:
        self.cluster = cluster
        self.simulator = Simulator(cluster, options)
        self.inputs = self.simulator.inputs
        self.exhaustive = exhaustive
        self._before_each = before_each

    @cached_property
    def nominated(self) -> frozenset[str]:
        """The claims whose room waiting pods or another decision count on."""
        tainted = [claim.name for claim in self.cluster.node_claims if is_tainted_candidate(claim)]
        placements = self.simulator.simulate(without=tainted).existing if tainted else place_without_buying(self.inputs)
        return frozenset(each.claim for each in placements)

    @cached_property
    def buffers_on(self) -> dict[str, list[str]]:
        """By claim, the CapacityBuffers that it keeps room for."""
        return {each.claim: sorted(set(map(buffer_key, each.pods))) for each in self.simulator.buffer_placements}

    @cached_property
    def unsettled(self) -> frozenset[str]:
        """The nodes on which consolidation does not count: those inside `consolidateAfter`, or soon to go."""
        cluster = self.cluster
        return frozenset(
            claim.status.node_name
            for claim in cluster.node_claims
            if (due := consolidatable_at(claim, cluster)) and (due > cluster.now or _goes_soon(claim, cluster))
        )

    def try_removing(
        self,
        reason: Reason,
        candidates: Sequence[Candidate],
        *,
        awaited: Collection[str] = (),
        settled: bool = True,
        thorough: bool = False,
    ) -> Proposal | Obstacle:
        """Returns where the pods would go, at any price. Of the nodes that are starting, only the `awaited` count."""
        self._before_each()
        closed = self.unsettled if reason == "Underutilized" and settled else ()
        if reason == "Drifted" and all(is_only_outdated(each.claim, self.cluster) for each in candidates):
            # A pod would have to move again from there, and would have moved before any node showed the new version.
            closed = nodes_to_be_upgraded(self.cluster, but=awaited)
        joining = self._stuck_pods(candidates) if reason == "Drifted" else []
        result = self.simulator.simulate(
            without=[each.name for each in candidates], closed=closed, pending=False, joining=joining, thorough=thorough
        )
        moving = {pod.key for candidate in candidates for pod in candidate.pods}
        # All of them must find a place, or those left out could take that of a pod which is evicted for them.
        moving |= {pod.key for pod in joining}
        if obstacle := self._obstacle(result, moving, awaited) or self._crowded_out(result, moving):
            return obstacle
        # A CapacityBuffer is no reason to keep a drifted node.
        if reason != "Drifted" and (obstacle := self._buffer_loses_room(result, awaited, settled=settled)):
            return obstacle
        if reason == "Drifted" and (obstacle := self._stranded_at_the_deadline(candidates)):
            return obstacle
        # Other leaving nodes' pods are provisioning's to buy for.
        launches = [each for each in result.launches if pods_among(each.pods, moving) or not each.pods]
        if obstacle := self._taken_by_waiting_pods(launches) or self._taken_by_sleeping_pods(launches):
            return obstacle
        launches[:1] = [replace(first, elsewhere=result.existing) for first in launches[:1]]
        return Proposal(reason, tuple(candidates), tuple(launches), placements_of(result.existing, moving))

    def take_in_turn(self, items: Sequence[T], most: int) -> list[T]:
        """Returns at most so many items for one search. The choice moves on with the clock, so each gets its turn."""
        if self.exhaustive or len(items) <= most:
            return list(items)
        start = int(self.cluster.now.timestamp() // SEARCH_AGAIN_SECONDS) * most % len(items)
        return [*items[start:], *items[:start]][:most]

    def _stuck_pods(self, candidates: Sequence[Candidate]) -> list[Pod]:
        """Returns the pods for whose sake alone the nodes would go. No other drift waits on room for them."""
        full = (each for each in candidates if is_only_too_full(each.claim, self.cluster))
        stuck = {pod.key for each in full for pod in self.cluster.stuck_pods[each.name]}
        return list(pods_among(self.inputs.pending, stuck)) if stuck else []

    def _buffer_loses_room(self, result: Results, awaited: Collection[str], *, settled: bool) -> Obstacle | None:
        if lost := next(iter(result.buffer_refusals), None):
            return Obstacle(KeepCause.BUFFER, f"CapacityBuffer {buffer_key(lost.pod)} would lose room: {lost.reason}")
        # A simulation leaves the pending pods out, so the nodes that they are bound for look free.
        before = {each.node: len(each.pods) for each in self.simulator.buffer_placements}
        for each in result.buffer_placements if settled else ():
            if len(each.pods) > before.get(each.node, 0) and each.claim not in awaited:
                claim = self.cluster.node_claim(each.claim)
                if each.claim in self.nominated or (claim and not claim.initialized):
                    needs = f"CapacityBuffer {buffer_key(each.pods[0])} would need {each.node}"
                    return Obstacle(KeepCause.BUFFER, f"{needs}, which is starting or awaits pods")
        return None

    @cached_property
    def _placed_elsewhere(self) -> frozenset[str]:
        """The pods of leaving nodes that have room on other nodes as things stand."""
        if not any(node.leaving for node in self.inputs.nodes):
            return frozenset()
        return frozenset(
            pod.key for each in place_without_buying(self.inputs) for pod in each.pods if pod.spec.node_name
        )

    def _crowded_out(self, result: Results, moving: set[str]) -> Obstacle | None:
        unpaid = [pod for launch in result.launches if not pods_among(launch.pods, moving) for pod in launch.pods]
        for pod in (*unpaid, *(each.pod for each in result.unschedulable)):
            if pod.key in self._placed_elsewhere:
                why = f"its pods would take the room of pod {pod.key}, which is leaving its own node"
                return Obstacle(KeepCause.CAPACITY_NEEDED, why)
        return None

    @cached_property
    def _refused(self) -> tuple[Refusal, ...]:
        return self.simulator.simulate(without=()).unschedulable

    def _taken_by_waiting_pods(self, launches: Sequence[Launch]) -> Obstacle | None:
        """Returns an obstacle if a pod that a limit keeps pending would fill a replacement and strand the old node."""
        for launch in launches:
            name, room = launch.pool.name, launch.instance_type.allocatable
            limited = launch.pool.spec.limits or any(cap.covers(name) for cap in self.inputs.spending.caps)
            for refusal in self._refused if limited else ():
                at_limit = refusal.cause in (RefusalCause.NODE_POOL_LIMIT, RefusalCause.SPENDING_CAP)
                if at_limit and refusal.limited_pool in ("", name) and fits(pod_requests(refusal.pod), room):
                    why = (
                        f"pod {refusal.pod.key} is pending and would take the room on its replacement: {refusal.reason}"
                    )
                    return Obstacle(KeepCause.LIMIT, why)
        return None

    def _taken_by_sleeping_pods(self, launches: Sequence[Launch]) -> Obstacle | None:
        """Returns an obstacle if kube-scheduler would give a sleeping pool's pods the room of a replacement."""
        inputs = self.inputs
        waiting = pods_among(inputs.pending, inputs.sleeps_with) if launches and inputs.sleeps else ()
        for launch in launches if waiting else ():
            labels = {**pool_labels(launch.pool), **launch.custom_labels, **launch.instance_type.labels}
            traits = NodeTraits(labels | OPEN_NODE_LABELS, launch.pool.spec.template.spec.lasting_taints)
            room = launch.instance_type.allocatable
            admitted = (pod for pod in waiting if inputs.reader.relaxations(pod).steps[-1].nodes.admits(traits))
            taking = [pod for pod in admitted if fits(pod_requests(pod), room)]
            if taking and not fits(total([launch.requests, *map(pod_requests, taking)]), room):
                sleep = inputs.sleeps[inputs.sleeps_with[taking[0].key]]
                why = f"pod {taking[0].key} is pending and would take the room on its replacement: {sleep}"
                return Obstacle(KeepCause.CAPACITY_NEEDED, why)
        return None

    def _stranded_at_the_deadline(self, candidates: Sequence[Candidate]) -> Obstacle | None:
        """Returns an obstacle if a pod that blocks the drain would have no place once the deadline removes it."""
        cluster = self.cluster
        protections = Protections(cluster)
        blocked = {pod.key for each in candidates for pod in each.pods if protections.lasting_blocker(pod)}
        if not blocked:
            return None
        chosen = [each.name for each in candidates]
        overdue = {names.TERMINATION_TIMESTAMP: format_time(cluster.now)}
        claims = [reannotated(claim, add=overdue) if claim.name in chosen else claim for claim in cluster.node_claims]
        simulator = Simulator(replace(cluster, node_claims=claims), self.inputs.options)
        return self._obstacle(replace(simulator.simulate(without=chosen, pending=False), existing=()), blocked, ())

    def _obstacle(self, result: Results, moving: set[str], awaited: Collection[str]) -> Obstacle | None:
        if refused := [each for each in result.unschedulable if each.pod.key in moving]:
            why = f"pod {refused[0].pod.key} would have nowhere to go: {refused[0].reason}"
            return Obstacle(KeepCause.NO_PLACE, why, frozenset(each.pod.spec.node_name for each in refused))
        for placement in result.existing:
            claim, pods = self.cluster.node_claim(placement.claim), pods_among(placement.pods, moving)
            if claim and pods and not claim.initialized and claim.name not in awaited:
                why = f"its pods would need {claim.name}, which is not ready yet"
                return Obstacle(KeepCause.TARGET_NOT_READY, why, frozenset(pod.spec.node_name for pod in pods))
        return None


def _goes_soon(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether only short jobs or the last minutes of a paid hour keep the node. A pod moved there would move again."""
    hourly = is_hourly(cluster.node_pool(claim.pool_name))
    if hourly and move_window_opens(claim, cluster) > cluster.now:
        return False
    if not (pods := [pod for pod in cluster.pods_on(claim.status.node_name) if pod.reschedulable]):
        return hourly
    recent = cluster.now - (pods_unchanged_since(claim, cluster) or cluster.now) < _LONGEST_JOB
    return recent and all(pod.spec.restart_policy != "Always" for pod in pods)


def reannotated(obj: ObjectT, *, add: Mapping[str, str] = {}, drop: Collection[str] = ()) -> ObjectT:
    """Returns a copy of the object with other annotations."""
    annotations = {key: text for key, text in obj.annotations.items() if key not in drop} | dict(add)
    return obj.model_copy(update={"metadata": obj.metadata.model_copy(update={"annotations": annotations})})
