"""Works out why a pod was left without a node."""

from collections.abc import Sequence
from typing import NamedTuple

from domain.apis import names
from domain.apis.nodepool import NodePool
from domain.apis.quantity import CPU, GIB, MEMORY, MIB, PODS, STORAGE, format_amount, total
from domain.apis.requirements import Requirements
from domain.pods.requests import clash
from domain.scheduling.limits import exceeded_limit, limit_reached, max_nodes_reached
from domain.scheduling.nodes.offerings import Offering
from domain.scheduling.placement.state import PodGroup, SchedulingState
from domain.scheduling.pods.node_rules import NodeTraits
from domain.scheduling.pods.requirements import PodRequirements
from domain.scheduling.results import Refusal, RefusalCause
from domain.scheduling.topology.terms import Rule, TopologyGroup

_CHECK_ORDER = list(RefusalCause)
# These causes may only mean that the pod is meant for another NodePool, even for one that is not working.
_MEANT_FOR_ANOTHER = (RefusalCause.REQUIREMENTS, RefusalCause.TAINT, RefusalCause.TOO_LARGE)


class _Verdict(NamedTuple):
    """What stops a pod in one NodePool."""

    cause: RefusalCause
    message: str
    limited_pool: str = ""
    # Of two NodePools that fail the same check, the one with the smaller distance came closer.
    distance: tuple[float, ...] = ()
    # Whether the pod may well be meant for this NodePool, although another one passed more checks.
    near_miss: bool = False

    @property
    def checks_passed(self) -> int:
        # Spending caps and MAX_NODES rank alike, so that the NodePool with the highest weight is the one named.
        return min(_CHECK_ORDER.index(self.cause), _CHECK_ORDER.index(RefusalCause.SPENDING_CAP))


def refuse(pod_group: PodGroup, state: SchedulingState) -> list[Refusal]:
    """Returns a refusal for each unplaced pod of the group, from the NodePool that came closest to taking it."""
    if pod_group.stopped:
        return [Refusal(pod, RefusalCause.PURCHASES_WASTED, pod_group.stopped) for pod in pod_group.pods]
    reqs = pod_group.reqs
    verdicts = [_verdict(reqs, each, state) for each in state.all_offerings.values() if pod_group.may_buy(each[0])]
    verdicts.sort(key=lambda verdict: (-verdict.checks_passed, verdict.distance))
    if (not verdicts or verdicts[0].cause in _MEANT_FOR_ANOTHER) and (sleep := _awaited_sleep(pod_group, state)):
        return [Refusal(pod, RefusalCause.ASLEEP, sleep) for pod in pod_group.pods]
    idle = _closest_idle_pool(reqs, state)
    if not verdicts:
        message = idle or next(iter(state.inputs.idle_pools.values()), "there is no NodePool")
        return [Refusal(pod, RefusalCause.NO_NODE_POOL, message) for pod in pod_group.pods]
    closest, message = verdicts[0], verdicts[0].message
    if closest.cause in _MEANT_FOR_ANOTHER:
        near = next((each.message for each in verdicts if each.near_miss and each.cause is not closest.cause), None)
        message = ", and ".join(filter(None, (message, near, idle)))
    return [Refusal(pod, closest.cause, message, closest.limited_pool) for pod in pod_group.pods]


def _awaited_sleep(pod_group: PodGroup, state: SchedulingState) -> str | None:
    """Says which sleep the pods wait out: that of the pool they ran on, or else of one that could run them."""
    sleeps = state.inputs.sleeps
    if pod_group.sleeps_with:
        return f"{sleeps[pod_group.sleeps_with]}, and no other NodePool buys nodes for its pods"
    return next((str(sleeps[name]) for name in state.sleeping_pools_for(pod_group) if not sleeps[name].waking), None)


def _own_labels(pool: NodePool) -> dict[str, str]:
    """Returns the labels by which a pod picks the NodePool itself, rather than one of its instance types."""
    return {**pool.spec.template.metadata.labels, names.NODE_POOL: pool.name}


def _closest_idle_pool(reqs: PodRequirements, state: SchedulingState) -> str | None:
    """Says why the NodePool that the pod seems meant for buys nothing, if there is such a pool."""
    found = []
    for name, why in state.inputs.idle_pools.items():
        if (pool := state.inputs.cluster.node_pool(name)) is None:
            continue
        labels = _own_labels(pool)
        tolerated = reqs.nodes.untolerated(NodeTraits(labels, pool.spec.template.spec.taints)) is None
        for term in reqs.nodes.terms:
            met = [requirement.allows(labels[key]) for key, requirement in term.entries if key in labels]
            if all(met) and (met or tolerated):
                found.append((len(met), why))
    return max(found, key=lambda each: each[0])[1] if found else None


def _verdict(reqs: PodRequirements, offerings: Sequence[Offering], state: SchedulingState) -> _Verdict:
    pool, offered = f"NodePool {offerings[0].pool.name}", len(offerings)
    for terms in (reqs.nodes.terms, *reqs.nodes.volume_places):
        matching = [offering for offering in offerings if any(term.matches(offering.traits.labels) for term in terms)]
        if not matching:
            return _mismatch(reqs, terms, offerings, pool)
        offerings = matching
    fitting = [offering for offering in offerings if offering.space.copies(reqs.size)]
    if taint := reqs.nodes.untolerated(offerings[0].traits):
        message = f"does not tolerate the taint {taint} of {pool}"
        return _Verdict(RefusalCause.TAINT, message, distance=(not fitting,), near_miss=bool(fitting))
    if not fitting:
        accepted = f"{pool} that it accepts" if len(offerings) < offered else pool
        shortfall = min(_shortfall(reqs, offering) for offering in offerings)
        return _Verdict(RefusalCause.TOO_LARGE, _too_small(reqs, offerings, accepted), distance=(shortfall,))
    return _verdict_on_buying(reqs, fitting, state, pool)


def _mismatch(
    reqs: PodRequirements, terms: Sequence[Requirements], offerings: Sequence[Offering], pool: str
) -> _Verdict:
    own = _own_labels(offerings[0].pool)

    def distance(term: Requirements, offering: Offering) -> tuple[bool, int, int]:
        labels = offering.traits.labels
        unmet = [key for key, requirement in term.entries if not requirement.allows(labels.get(key))]
        return names.NODE_POOL in unmet, sum(key in own or key not in labels for key in unmet), len(unmet)

    distances = [min(distance(term, offering) for offering in offerings) for term in terms]
    other_pool, of_pool, in_all = least = min(distances)
    of_pod, tainted = terms is reqs.nodes.terms, reqs.nodes.untolerated(offerings[0].traits) is not None
    subject, unmet = "needs" if of_pod else "has a volume that needs", _unmet(terms[distances.index(least)], offerings)
    return _Verdict(
        RefusalCause.REQUIREMENTS,
        f"{subject} {unmet}, which no node of {pool} would have",
        distance=(of_pod, other_pool, of_pool, tainted, in_all),
        near_miss=not of_pool and not tainted,
    )


def _shortfall(reqs: PodRequirements, offering: Offering) -> float:
    """Returns the shares of the pod's requests for which such a node has no room, added up."""
    free = offering.space.free
    return sum(max(0, 1 - free.get(name, 0) / amount) for name, amount in reqs.size.requests if amount)


def _verdict_on_buying(
    reqs: PodRequirements, offerings: Sequence[Offering], state: SchedulingState, pool: str
) -> _Verdict:
    samples = [state.samples[offering] for offering in offerings if offering in state.samples]
    if not samples:
        return _Verdict(RefusalCause.UNAVAILABLE, f"every instance type of {pool} that fits it is unavailable for now")
    samples = [sample for sample in samples if sample.copies(reqs)]
    if not samples:
        return _Verdict(
            RefusalCause.MIN_VALUES, f"too few instance types of {pool} fit it to meet the NodePool's minValues"
        )
    obstacles = [state.topology.obstacle(reqs, sample) for sample in samples]
    allowed = [sample.offering for sample, obstacle in zip(samples, obstacles, strict=True) if obstacle is None]
    if not allowed and obstacles[0] is not None:
        return _Verdict(RefusalCause.TOPOLOGY, _blocked_by(obstacles[0], samples[0].offering, pool))
    remaining = state.remaining_limits[allowed[0].pool.name]
    exceeded = [exceeded_limit(offering.instance_type.capacity, remaining) for offering in allowed]
    if exceeded[0] and all(exceeded):
        return _Verdict(RefusalCause.NODE_POOL_LIMIT, limit_reached(allowed[0].pool, exceeded[0]), allowed[0].pool.name)
    caps = [
        state.funds.exceeded(offering.pool.name, offering.instance_type.billed_price)
        for offering, limit in zip(allowed, exceeded, strict=True)
        if limit is None
    ]
    if caps[0] and all(caps):
        return _Verdict(RefusalCause.SPENDING_CAP, caps[0].reached, caps[0].pool_name)
    return _Verdict(RefusalCause.MAX_NODES, max_nodes_reached(state.inputs.options))


def _unmet(term: Requirements, offerings: Sequence[Offering]) -> str:
    """The requirement that rules out the last offerings, with those before it if it would not do so alone."""
    narrowing, left = [], offerings
    for key, requirement in term.entries:
        if not any(requirement.allows(offering.traits.labels.get(key)) for offering in offerings):
            return requirement.describe(key)
        still = [offering for offering in left if requirement.allows(offering.traits.labels.get(key))]
        if len(still) < len(left):
            narrowing.append(requirement.describe(key))
        left = still
    return " together with ".join(narrowing)


def _too_small(reqs: PodRequirements, offerings: Sequence[Offering], pool: str) -> str:
    roomy = [offering for offering in offerings if offering.space.free.get(PODS, 0) > 0]
    if not roomy:
        return f"DaemonSets leave no room for a pod on any instance type of {pool}"
    for name, amount in reqs.size.requests:
        largest = max(roomy, key=lambda offering: offering.space.free.get(name, 0))
        free, has = largest.space.free.get(name, 0), largest.instance_type.capacity.get(name, 0)
        if amount > free:
            wanted = f"needs {_quantity(name, amount)}{_unit(name, amount)}"
            if not has:
                return f"{wanted}; no instance type of {pool} has any"
            if amount > has:
                return f"{wanted}; the largest instance type of {pool} has {_quantity(name, has)}"
            return f"{wanted}; the largest instance type of {pool} has {_quantity(name, free)} left for pods"
    ports = [clash(reqs.size.ports, offering.space.ports) for offering in roomy]
    if ports[0] and all(ports):
        return f"needs host port {ports[0].number}, which a DaemonSet takes on every node of {pool}"
    attachments = reqs.size.attachments
    volumes = total([dict(attachments.private), *({driver: 1} for driver, _ in attachments.shared)])
    for driver, count in sorted(volumes.items()):
        if (most := max(offering.space.slots.get(driver, count) for offering in roomy)) < count:
            return f"needs {count} volumes of {driver}; the largest instance type of {pool} attaches {most}"
    asked = [f"{_quantity(name, amount)}{_unit(name, amount)}" for name, amount in reqs.size.requests if name != PODS]
    asked += [f"{sum(volumes.values())} volumes"] * bool(volumes) + ["its host ports"] * any(ports)
    return f"needs {' and '.join(asked)}; no instance type of {pool} has all of that at once"


def _quantity(name: str, amount: int) -> str:
    if name == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if name in (MEMORY, STORAGE) and amount > MIB and amount % GIB:
        return f"{amount // MIB}Mi"
    return format_amount(name, amount)


def _unit(name: str, amount: int) -> str:
    if name == CPU:
        return " CPU" if amount == 1000 else " CPUs"
    return f" of {name}"


def _blocked_by(obstacle: Rule | TopologyGroup, offering: Offering, pool: str) -> str:
    if isinstance(obstacle, TopologyGroup):
        return f"another pod's anti-affinity on {obstacle.key} keeps it off every node of {pool}"
    key = obstacle.group.key
    rule = "topology spread" if obstacle.kind == "spread" else f"pod {obstacle.kind}"
    lacking = next((each for each in (key, *obstacle.group.needed_keys) if each not in offering.traits.labels), None)
    if lacking:
        return f"its {rule} needs the label {lacking}, which no node of {pool} would have"
    if obstacle.kind == "spread":
        return f"its {rule} on {key} would exceed maxSkew {obstacle.max_skew} on any node of {pool}"
    if obstacle.kind == "anti-affinity":
        return f"its {rule} on {key} rules out every node of {pool}"
    if obstacle.group.per_node:
        return f"its {rule} needs a node that runs a matching pod, and there is none with room"
    return f"its {rule} needs a matching pod with the same {key}, which no node of {pool} would have"
