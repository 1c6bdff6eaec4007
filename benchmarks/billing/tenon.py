"""Tenon's own planning and search, shown the simulated world as a Cluster."""

from dataclasses import replace
from datetime import datetime, timedelta

from benchmarks.billing.world import CONSOLIDATE_AFTER, Host, Move, Task, World
from benchmarks.workloads import machine_of, pending_cluster, pod_of
from domain.apis import names
from domain.apis.core import Node, NodeStatus
from domain.apis.decision import Decision, Member
from domain.apis.meta import Condition, Json, ObjectMeta
from domain.apis.names import BILLING
from domain.apis.nodeclaim import DISRUPTION_REASON, INITIALIZED, LAUNCHED, READY, REGISTERED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod, PodStatus
from domain.cloudprovider.instance_types import InstanceType
from domain.disruption.search import eligible_candidates, propose
from domain.disruption.simulation import SEARCH_AGAIN_SECONDS
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.nodes.existing import expected_node
from domain.scheduling.results import Launch, Placement
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_OPTIONS = SchedulingOptions()
# The worker looks every 10 s. Here it does so only just after a change, which saves processor time.
_IDLE_LOOK = 60
_EMPTY = pending_cluster([], "tuned")


def _pool(kind: str, annotations: dict[str, str]) -> NodePool:
    """With the waits of examples/nodepool.yaml."""
    template = pending_cluster([], kind).node_pools[0].to_wire()["spec"]["template"]
    spec = {"template": template, "disruption": {"consolidateAfter": f"{CONSOLIDATE_AFTER}s"}}
    return NodePool.model_validate({"metadata": {"name": "default", "annotations": annotations}, "spec": spec})


def _time(seconds: float) -> datetime:
    return _EMPTY.now + timedelta(seconds=seconds)


class Tenon:
    def __init__(self, pool: str, *, hourly: bool) -> None:
        self._empty = replace(_EMPTY, node_pools=[_pool(pool, {BILLING: "hourly"} if hourly else {})])
        self._bought: dict[Host, tuple[Json, InstanceType]] = {}
        self._objects: dict[object, tuple[NodeClaim, Node | None]] = {}
        self._pods: dict[tuple[Task, Host | None], Pod] = {}
        self._version, self._changed_at = -1, 0
        self._fruitless: tuple[object, int] = None, 0

    def provision(self, world: World) -> None:
        cluster = self._cluster(world)
        result = plan_provisioning(cluster, _OPTIONS)
        new, places = self._hosts(world, cluster, result.launches, result.existing)
        for host in new:
            world.buy(host)
        for task in world.pending:
            task.planned = places.get(task.name)

    def disrupt(self, world: World) -> Move | None:
        if world.version != self._version:
            self._version, self._changed_at = world.version, world.now
        if world.now - self._changed_at > CONSOLIDATE_AFTER and world.now % _IDLE_LOOK:
            return None
        cluster = self._cluster(world)
        view = eligible_candidates(cluster, State(), _OPTIONS)
        situation = world.version, [(each.name, each.reasons) for each in view.candidates]
        if situation == self._fruitless[0] and world.now < self._fruitless[1]:
            return None
        proposal = propose(cluster, view, _OPTIONS).proposal
        if proposal is None:
            self._fruitless = situation, world.now + SEARCH_AGAIN_SECONDS
            return None
        new, places = self._hosts(world, cluster, proposal.launches, proposal.existing)
        old = [host for host in world.hosts if any(each.name == host.name for each in proposal.candidates)]
        return Move(proposal.reason, old, new, {task: places[task.name] for host in old for task in host.tasks})

    def _hosts(
        self, world: World, cluster: Cluster, launches: tuple[Launch, ...], existing: tuple[Placement, ...]
    ) -> tuple[list[Host], dict[str, Host]]:
        by_name = {host.name: host for host in world.hosts}
        new, places = [], {pod.name: by_name[each.node] for each in existing for pod in each.pods}
        for launch in launches:
            new.append(host := world.host(machine_of(launch.instance_type)))
            self._bought[host] = claim_manifest(launch, host.name, cluster), launch.instance_type
            places |= {pod.name: host for pod in launch.pods}
        return new, places

    def _cluster(self, world: World) -> Cluster:
        keys = {(host, host.ready, host.move, host.stage): host for host in world.hosts}
        self._objects = {key: self._objects.get(key) or self._claim_and_node(host) for key, host in keys.items()}
        tasks = (*world.pending, *(task for host in world.hosts for task in host.tasks))
        self._pods = {(task, task.host): self._pods.get((task, task.host)) or _pod(task) for task in tasks}
        return replace(
            self._empty,
            now=_time(world.now),
            node_claims=[claim for claim, _ in self._objects.values()],
            nodes=[node for _, node in self._objects.values() if node],
            pods=list(self._pods.values()),
            pod_event_times={host.name: _time(host.changed_at) for host in world.hosts},
        )

    def _claim_and_node(self, host: Host) -> tuple[NodeClaim, Node | None]:
        manifest, plan = self._bought[host]
        annotations = manifest["metadata"]["annotations"] | (self._decision(host.move) if host.move else {})
        if host.stage == "leaving" and host.move:
            annotations[names.RETIRING] = host.move.reason
        kinds = [LAUNCHED, REGISTERED, INITIALIZED, READY] * host.ready + [DISRUPTION_REASON] * host.closed
        conditions = [{"type": kind, "status": "True", "lastTransitionTime": _time(host.ready_at)} for kind in kinds]
        metadata = {**manifest["metadata"], "annotations": annotations, "creationTimestamp": _time(host.bought_at)}
        status = {"conditions": conditions, "nodeName": host.name * host.ready}
        claim = NodeClaim.model_validate({**manifest, "metadata": metadata, "status": status})
        if not host.ready:
            return claim, None
        labels, _, allocatable = expected_node(claim, None, plan)
        ready = NodeStatus(conditions=(Condition(type=READY, status="True"),))
        node_status = ready.model_copy(update={"allocatable": allocatable, "capacity": plan.capacity})
        return claim, Node(metadata=ObjectMeta(name=host.name, labels=labels), status=node_status)

    def _decision(self, move: Move) -> dict[str, str]:
        old, new = (
            tuple(
                Member(claim=h.name, node_pool="default", plan=self._bought[h][1].name, hourly_price=h.machine.price)
                for h in side
            )
            for side in (move.old, move.new)
        )
        decision = Decision(id=old[0].claim, reason=move.reason, decided_at=_time(0), candidates=old, replacements=new)
        return decision.to_annotation()


def _pod(task: Task) -> Pod:
    pod = pod_of(task.app, 0)
    annotations = {names.DO_NOT_DISRUPT: "true"} if task.duration else {}
    changes: Json = {"metadata": pod.metadata.model_copy(update={"name": task.name, "annotations": annotations})}
    spec = {"restart_policy": "Never" if task.duration else "Always", "node_name": task.host.name if task.host else ""}
    changes["spec"] = pod.spec.model_copy(update=spec)
    if task.host:
        changes["status"] = PodStatus(phase="Running")
    return pod.model_copy(update=changes)
