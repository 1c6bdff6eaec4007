"""The sentences of an estimate: why a node stays, what was assumed, and what could make the bill differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from domain.apis.formatting import counted, some_of, workloads_of
from domain.apis.quantity import CPU, MIB
from domain.explain.unpriced import unpriced_note
from domain.savings.estimate import Estimate, KeepCause
from domain.savings.footprint import VOLUME_GIB
from domain.savings.hosting import SYSTEM_TAINT
from domain.savings.node_pool import SHARED_CLASS, has_dedicated_cpus
from domain.savings.usage import PodMetrics, overuses, without_requests
from domain.validation.node_pool import pool_problem

_KEPT = {
    KeepCause.TENON: "its LKE pool stays fixed for Tenon's own pods",
    KeepCause.UNKNOWN_PRICE: "its instance type has no known price",
    KeepCause.MANAGED: "it belongs to a NodePool already",
}


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"


def keep_reasons(estimate: Estimate) -> dict[str, str]:
    """Returns, by node, why it stays."""
    blocking = defaultdict(list)
    for blocker in estimate.outcome.blockers:
        blocking[blocker.node].append(blocker.reason)
    return {name: _KEPT.get(cause) or some_of(blocking[name], most=1) for name, cause in estimate.outcome.kept.items()}


def notes_on(estimate: Estimate) -> Iterator[str]:
    yield from _on_tenon(estimate)
    yield from _on_node_pools(estimate)
    yield from _on_nodes(estimate)
    if pending := [pod for pod in estimate.cluster.pods if pod.unschedulable]:
        yield f"The estimate also plans for pods that have no node today: {workloads_of(pending)}."
    if estimate.after >= estimate.before:
        yield "A move would not lower the bill for the pods that run at this moment."


def warnings_on(estimate: Estimate, metrics: Sequence[PodMetrics]) -> Iterator[str]:
    pods = estimate.cluster.pods
    if unsized := without_requests(pods):
        yield (
            f"Pods that request no CPU and no memory: {workloads_of(unsized)}. Tenon packs by requests, so it would "
            "crowd them and the estimate is too low. Give them requests before you move."
        )
    for each in overuses(pods, metrics):
        used, requested = (_amount(each.resource, amount) for amount in (each.used, each.requested))
        yield f"More {each.resource} is used than requested by {workloads_of(each.pods)}: {used} against {requested}."


def _amount(resource: str, amount: int) -> str:
    return f"{amount}m" if resource == CPU else f"{amount / MIB:.0f}Mi"


def _on_tenon(estimate: Estimate) -> Iterator[str]:
    host, footprint = estimate.outcome.host, estimate.footprint
    if host.added:
        yield (
            f"Tenon cannot run on its own nodes. Add a fixed LKE pool of one {host.added.name} with the taint "
            f"{SYSTEM_TAINT} for it. The estimate includes its {dollars(host.added.monthly_price)} a month."
        )
    else:
        lke_pool = estimate.nodes[host.nodes[0].name].lke_pool
        names = some_of(sorted(node.name for node in host.nodes))
        kept = f"LKE pool {lke_pool} ({names})" if lke_pool else names
        yield f"Tenon cannot run on its own nodes, so keep {kept} for it. The estimate includes that."
    volume = f"its {VOLUME_GIB} GiB volume at {dollars(footprint.volume_monthly_price)} a month"
    needs = counted(len(footprint.pods), "pod") + (f" and {volume}" if footprint.volume_monthly_price else "")
    if footprint.installed:
        yield f"Tenon is installed already, so its {needs} count once in each total."
    else:
        yield f"The estimate adds Tenon's {needs}."


def _on_node_pools(estimate: Estimate) -> Iterator[str]:
    for node_pool in estimate.cluster.node_pools:
        if problem := pool_problem(node_pool, estimate.cluster):
            yield f"NodePool {node_pool.name} cannot launch nodes: {problem.message}."
    if not (assumed := estimate.assumed):
        return
    yield (
        f"There is no NodePool, so one is assumed that allows the classes {', '.join(assumed.classes)}, with up to "
        f"{assumed.most_vcpus} vCPUs. --write-node-pool FILE writes it."
    )
    if (shared := estimate.with_shared_cpus) is None:
        return
    saving = f"{dollars(estimate.after - shared)} less" if shared < estimate.after else "which is no less"
    yield (
        "Some pods run on dedicated CPUs today, so every new node has them. With shared CPUs (the class "
        f"{SHARED_CLASS}) the total would be {dollars(shared)} a month, {saving}."
    )
    dedicated = {name for name, node in estimate.nodes.items() if has_dedicated_cpus(node)}
    came_from = {pod.key: pod.spec.node_name for pod in estimate.cluster.pods}
    elsewhere = (pod for each in estimate.outcome.results.existing if each.node not in dedicated for pod in each.pods)
    if demoted := [pod for pod in elsewhere if came_from.get(pod.key) in dedicated]:
        yield (
            "A fixed node with shared CPUs stays and has room, so unless you taint it, some pods would leave dedicated "
            f"CPUs for it: {workloads_of(demoted)}."
        )


def _on_nodes(estimate: Estimate) -> Iterator[str]:
    nodes, outcome = estimate.nodes, estimate.outcome
    if blocked := [name for name, cause in outcome.kept.items() if cause is KeepCause.BLOCKED]:
        price = dollars(sum(nodes[name].monthly_price or 0 for name in blocked))
        yield (
            f"Blockers keep {counted(len(blocked), 'fixed node')}, at {price} a month. The estimate includes that, and "
            "uses the free room there, so leave such nodes open to pods and delete only the rest of their LKE pool."
        )
    if unpriced := unpriced_note({name: node.instance_type for name, node in nodes.items()}, estimate.cluster.catalog):
        yield f"{unpriced} Those nodes stay. --catalog takes a newer list of instance types."
    if unlabelled := [name for name in outcome.removed if nodes[name].fixed and not nodes[name].lke_pool]:
        yield f"Nodes that name no LKE pool must be drained by hand: {len(unlabelled):,}, such as {unlabelled[0]}."
