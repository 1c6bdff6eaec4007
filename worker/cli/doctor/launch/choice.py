"""Chooses the node to buy, and writes its NodeClaim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from activities.provisioning.drafts import draft, name_launches
from domain.apis import names
from domain.apis.formatting import quoted, some_of
from domain.apis.launch_check import NO_EXECUTE, NO_SCHEDULE, lifetime_annotation
from domain.apis.meta import Json, Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.quantity import PODS, fits
from domain.explain.statuses import launch_problem
from domain.pods.requests import pod_requests
from domain.scheduling.limits import over_limit
from domain.scheduling.nodes.daemons import Daemon, read_daemons
from domain.scheduling.nodes.offerings import Offering, PoolOfferings
from domain.scheduling.pods.node_rules import NodeRules, NodeTraits, required_terms
from domain.scheduling.results import Launch
from domain.state.cluster import Cluster
from domain.state.sleep import asleep
from domain.validation.node_pool import pool_problem
from worker.cli.doctor.findings import Finding, failed
from worker.cli.session import Look
from worker.errors import UserError

# How long the claim outlives its last renewal.
LIFETIME = timedelta(seconds=30)
# The expiry is for a worker of an earlier release, which knows nothing of the lifetime.
_BOUNDS = {"expireAfter": "1h", "terminationGracePeriod": "30s"}


@dataclass(frozen=True)
class Choice:
    """The node to buy. Its offering is what Tenon assumes before it has learned from that node."""

    offering: Offering
    manifest: Json
    # The pool's startup taints that the claim lacks, since the check's taints keep off what would lift them.
    omitted_taints: tuple[Taint, ...]

    @property
    def claim(self) -> NodeClaim:
        return NodeClaim.model_validate(self.manifest)


def choose(look: Look, pool_name: str | None, instance_type: str | None = None) -> Choice | list[Finding]:
    """Returns the cheapest node that the named pool, or any pool, may buy now, or else why each pool may not.

    A pool that is asleep is chosen only if no other may buy.
    """
    cluster = look.cluster
    pools = sorted((pool for pool in cluster.node_pools if pool_name in (None, pool.name)), key=lambda it: it.name)
    if pool_name is not None and not pools:
        known = some_of(sorted(pool.name for pool in cluster.node_pools), 10)
        fix = f"set --node-pool to one of: {known}" if known else "apply one, such as examples/production.yaml"
        raise UserError(f"there is no readable NodePool {quoted(pool_name)}; {fix}")
    if not pools:
        return [
            failed("there is no readable NodePool to buy a node for", "apply one, such as examples/production.yaml")
        ]
    found = [_cheapest_of(pool, look, instance_type) for pool in pools]
    if choices := [each for each in found if isinstance(each, Choice)]:
        return min(choices, key=lambda each: _preference(each.offering, cluster))
    return [each for each in found if isinstance(each, Finding)]


def pods_that_would_land(choice: Choice, cluster: Cluster) -> list[Pod]:
    """Returns the waiting pods that fit the node and tolerate even the check's taints."""
    traits = NodeTraits(choice.offering.traits.labels, choice.claim.spec.lasting_taints)
    return [
        pod
        for pod in cluster.pods
        if pod.unschedulable and NodeRules(required_terms(pod.spec), pod.spec.tolerations).admits(traits)
        if fits(pod_requests(pod), choice.offering.instance_type.allocatable)
    ]


def _preference(offering: Offering, cluster: Cluster) -> tuple[bool, float, int]:
    return bool(asleep(offering.pool, cluster)), offering.instance_type.billed_price, -offering.pool.spec.weight


def _cheapest_of(pool: NodePool, look: Look, instance_type: str | None) -> Choice | Finding:
    cluster, title = look.cluster, f"NodePool {pool.name}"
    if pool.deleting:
        return failed(f"{title} is being deleted", "name another with --node-pool")
    if problem := pool_problem(pool, cluster):
        return failed(f"{title} is not ready: {problem.message}", "correct that. `tenon doctor` may say more")
    allowed = PoolOfferings(pool, cluster, read_daemons(cluster)).offerings()
    allowed = [each for each in allowed if instance_type in (None, each.instance_type.name)]
    roomy = [each for each in allowed if each.space.free.get(PODS, 0) > 0]
    if not roomy:
        lack = "has room for its DaemonSets and a pod" if allowed else "meets its requirements"
        return failed(f"{title} has no instance type that {lack}", "widen its requirements")
    refusals = []
    for offering in sorted(roomy, key=lambda each: each.instance_type.billed_price):
        if offering.instance_type.available:
            choice = _choice(offering, cluster)
            if (refusal := over_limit(choice.claim, cluster, look.options)) is None:
                return choice
            refusals.append(refusal)
    if refusals:
        return failed(f"{title} may buy no node: {refusals[0]}", "raise that limit, or wait until a node has gone")
    if stop := launch_problem(pool, cluster, look.state):
        return failed(f"{title} is stopped: {stop.message}", f"tenon resume --node-pool {pool.name}")
    return failed(f"every instance type of {title} is sold out or avoided for now", "try again in a few minutes")


def _choice(offering: Offering, cluster: Cluster) -> Choice:
    spec = offering.pool.spec.template.spec
    own = tuple(_check_taints(offering.daemons))
    kept_off = [each for each in offering.daemons if not all(_tolerates(each, taint) for taint in own)]
    omitted = tuple(taint for taint in spec.startup_taints if any(_tolerates(each, taint) for each in kept_off))
    # It requests nothing, or it could wait for a device whose plugin the taints keep off.
    launch = Launch(offering.pool, offering.instance_type, custom_labels=offering.custom_labels)
    [name] = name_launches([launch], cluster)
    marks = {names.BOUGHT_FOR: "tenon doctor --launch", names.DO_NOT_DISRUPT: "true", **lifetime_annotation(LIFETIME)}
    manifest = draft(name, launch, cluster, marks)
    written, left_out = manifest["spec"], {taint.identity for taint in omitted}
    startup = [each for each in written.get("startupTaints", ()) if (each["key"], each["effect"]) not in left_out]
    taints = [*written.get("taints", ()), *(taint.to_wire() for taint in own)]
    manifest["spec"] = {**written, **_BOUNDS, "taints": taints, "startupTaints": startup}
    return Choice(offering, manifest, omitted)


def _check_taints(daemons: Sequence[Daemon]) -> Iterator[Taint]:
    """Yields the taints that close the node.

    A cordon would let every DaemonSet in, but LKE cannot make a node with one, and may open the node before Tenon has
    set it. A pool's taints are there from the start. With both effects, only a pod that tolerates both can land.
    """
    yield NO_SCHEDULE
    system = (each for each in daemons if _is_system(each.pod) and _tolerates(each, NO_SCHEDULE))
    # Some network plugins tolerate only NoSchedule, and the node would never be Ready without them.
    if all(_tolerates(each, NO_EXECUTE) for each in system):
        yield NO_EXECUTE


def _is_system(pod: Pod) -> bool:
    return pod.namespace == "kube-system" or pod.spec.priority_class_name.startswith("system-")


def _tolerates(daemon: Daemon, taint: Taint) -> bool:
    return daemon.nodes.untolerated(NodeTraits({}, (taint,))) is None
