"""Moves the pods of a fixed LKE pool to Tenon's nodes. Each step is worked out afresh from the Nodes' annotations.

A closed node counts as leaving, so provisioning buys room for its pods. It is drained once that room is ready.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from domain.apis import names
from domain.apis.core import Node
from domain.apis.formatting import counted, some_of
from domain.apis.migration import Stage, deletion_command, lke_pool_of, stage_of
from domain.apis.pause import Pause
from domain.apis.pod import Pod
from domain.apis.taints import DISRUPTED
from domain.disruption.simulation import reannotated
from domain.pods.protection import Protections, is_drained
from domain.scheduling.pods.pinned import PinnedPods
from domain.scheduling.results import Refusal, Results
from domain.scheduling.scheduler import Simulator
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


class Phase(StrEnum):
    CLOSING = "Closing"
    BUYING = "Buying"
    DRAINING = "Draining"
    PAUSED = "Paused"
    BLOCKED = "Blocked"
    CANCELLING = "Cancelling"
    CANCELLED = "Cancelled"
    DONE = "Done"


@dataclass(frozen=True)
class MigrationStep:
    phase: Phase
    note: str
    # By node, the stage to record now. None ends its migration.
    stages: Mapping[str, Stage | None] = field(default_factory=dict)
    drain: Node | None = None
    # By node, why its pods cannot move.
    kept: Mapping[str, str] = field(default_factory=dict)


def nodes_of(pool_id: str, cluster: Cluster) -> list[Node]:
    return sorted((node for node in cluster.nodes if lke_pool_of(node) == pool_id), key=lambda node: node.name)


def is_ours(nodes: Sequence[Node], cluster: Cluster) -> bool:
    return any(cluster.claim_of(node.name) or names.NODE_POOL in node.labels for node in nodes)


def has_work(pool_id: str, cluster: Cluster) -> bool:
    """Whether the pool has a request, and a node that is not drained. LKE's autoscaler may add one after the end."""
    nodes = nodes_of(pool_id, cluster)
    return any(map(stage_of, nodes)) and bool(undrained(nodes, cluster))


def undrained(nodes: Sequence[Node], cluster: Cluster) -> list[Node]:
    """Returns the nodes that are still to be drained, also one that has been reopened or given a pod since."""
    return [
        node
        for node in nodes
        if stage_of(node) is not Stage.DRAINED
        or not node.has_taint(DISRUPTED.key)
        or any(pod.reschedulable and is_drained(pod) for pod in cluster.pods_on(node.name))
    ]


def next_step(pool_id: str, cluster: Cluster, pauses: Sequence[Pause], options: SchedulingOptions) -> MigrationStep:
    nodes = nodes_of(pool_id, cluster)
    stages = {node.name: stage_of(node) for node in nodes}
    if not nodes:
        return MigrationStep(Phase.DONE, f"LKE pool {pool_id} has no nodes")
    if not any(stages.values()) or is_ours(nodes, cluster):
        return MigrationStep(Phase.CANCELLED, f"the nodes of LKE pool {pool_id} accept new pods again")
    if Stage.CANCELLED in stages.values():
        # The request to cancel goes last, or an interruption would leave the migration running.
        first = [name for name, stage in stages.items() if stage not in (None, Stage.CANCELLED)]
        return MigrationStep(
            Phase.CANCELLING,
            "waiting for the worker to remove its taint from the nodes",
            dict.fromkeys(first or _with(stages, Stage.CANCELLED)),
        )
    remaining = undrained(nodes, cluster)
    if not remaining:
        return MigrationStep(Phase.DONE, _can_go(nodes, cluster))
    if pauses:
        return MigrationStep(Phase.PAUSED, str(pauses[0]))
    kept, result = plan_move(remaining, cluster, options)
    wanted = {node.name: Stage.KEPT if node.name in kept else Stage.CLOSED for node in remaining}
    if changes := {node.name: wanted[node.name] for node in remaining if not _has_reached(node, wanted[node.name])}:
        return MigrationStep(
            Phase.CLOSING, "waiting for the worker to taint the nodes against new pods", changes, kept=kept
        )
    return replace(_next_drain([node for node in remaining if node.name not in kept], kept, result, cluster), kept=kept)


def plan_move(nodes: Sequence[Node], cluster: Cluster, options: SchedulingOptions) -> tuple[dict[str, str], Results]:
    """Returns why each of the nodes that must stay does, and where the pods of the others would go."""
    pinned, protections = PinnedPods(cluster), Protections(_as_if_closed(nodes, (), cluster))
    kept = {node.name: why for node in nodes if (why := pinned.on(node) or _blocker(node, cluster, protections))}
    while True:
        result = _simulate(nodes, kept, cluster, options)
        refused = {each.pod.spec.node_name: each for each in reversed(result.unschedulable)}
        stuck = [node.name for node in nodes if node.name in refused and node.name not in kept]
        if not stuck:
            return kept, result
        # Those nodes stay open, which changes where the other pods go.
        kept |= {name: _nowhere_to_go(refused[name]) for name in stuck}


def why_tenon_cannot_leave(nodes: Sequence[Node], cluster: Cluster, options: SchedulingOptions) -> str | None:
    """Names a pod of Tenon's own that would have no node. Those run on no node that Tenon manages."""
    node_names, pinned = {node.name for node in nodes}, PinnedPods(cluster)
    own = [pod for pod in cluster.pods if pod.spec.node_name in node_names and _is_tenons(pod) and pod.reschedulable]
    if not own:
        return None
    refusals = (each for each in _simulate(nodes, (), cluster, options).unschedulable if _is_tenons(each.pod))
    return next(filter(None, (*map(pinned.why, own), *map(_nowhere_to_go, refusals))), None)


def _with(stages: Mapping[str, Stage | None], wanted: Stage) -> list[str]:
    return [name for name, stage in stages.items() if stage is wanted]


def _has_reached(node: Node, stage: Stage) -> bool:
    return stage_of(node) is stage and (stage is not Stage.CLOSED or node.has_taint(DISRUPTED.key))


def _simulate(nodes: Sequence[Node], kept: Collection[str], cluster: Cluster, options: SchedulingOptions) -> Results:
    return Simulator(_as_if_closed(nodes, kept, cluster), options).simulate(without=(), thorough=True)


def _as_if_closed(nodes: Sequence[Node], kept: Collection[str], cluster: Cluster) -> Cluster:
    stages = {node.name: Stage.KEPT if node.name in kept else Stage.CLOSED for node in nodes}
    marked = [
        reannotated(node, add={names.MIGRATION: stages[node.name]}) if node.name in stages else node
        for node in cluster.nodes
    ]
    return replace(cluster, nodes=marked)


def _blocker(node: Node, cluster: Cluster, protections: Protections) -> str | None:
    if node.annotations.get(names.DO_NOT_DISRUPT) == "true":
        return f"it has {names.DO_NOT_DISRUPT}"
    pods = [pod for pod in cluster.pods_on(node.name) if pod.reschedulable]
    if bare := next((pod for pod in pods if pod.controller is None), None):
        return f"pod {bare.key} has no controller, so it would not come back"
    blockers = map(protections.lasting_blocker, cluster.pods_on(node.name))
    return next(filter(None, blockers), None) or protections.splits_a_group(pods)


def _nowhere_to_go(refusal: Refusal) -> str:
    return f"pod {refusal.pod.key} would have nowhere to go: {refusal.reason}"


def _is_tenons(pod: Pod) -> bool:
    return pod.labels.get("app.kubernetes.io/name") == "tenon"


def _next_drain(closed: Sequence[Node], kept: Mapping[str, str], result: Results, cluster: Cluster) -> MigrationStep:
    if not closed:
        name, why = min(kept.items())
        return MigrationStep(Phase.BLOCKED, f"{counted(len(kept), 'node')} cannot be drained. {name}: {why}")

    def order(node: Node) -> tuple[bool, bool, str]:
        # A drain takes its node out of load balancers, which marks the one that is under way.
        begun = names.EXCLUDE_FROM_LOAD_BALANCERS in node.labels
        # Tenon's own pods can go only to another fixed pool, where no room can be reserved for them.
        return not begun, not any(map(_is_tenons, cluster.pods_on(node.name))), node.name

    node = min(closed, key=order)
    if any(pod.spec.node_name == node.name for launch in result.launches for pod in launch.pods):
        return MigrationStep(Phase.BUYING, f"waiting for nodes to be bought for the pods of {node.name}")
    targets = (each.claim for each in result.existing if any(pod.spec.node_name == node.name for pod in each.pods))
    if starting := [claim.name for claim in map(cluster.node_claim, targets) if claim and not claim.initialized]:
        return MigrationStep(Phase.BUYING, f"waiting for {some_of(starting)} to be ready")
    return MigrationStep(Phase.DRAINING, f"draining {node.name}", drain=node)


def _can_go(nodes: Sequence[Node], cluster: Cluster) -> str:
    left = [
        pod.key for node in nodes for pod in cluster.pods_on(node.name) if pod.reschedulable and not is_drained(pod)
    ]
    restarts = f" These pods tolerate the taint, and restart elsewhere once it has gone: {some_of(left)}." * bool(left)
    return f"LKE pool {lke_pool_of(nodes[0])} can go.{restarts} Delete it with: {deletion_command(nodes[0])}"
