"""The cluster, its pools and its nodes under Karpenter's metric names, by the same functions that decide."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from activities.clients.telemetry.instruments import PROVISIONER
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import REASONS
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.pod import Pod
from domain.apis.quantity import MIB, PODS, Resources, total
from domain.disruption.budgets import allowance
from domain.disruption.candidates import find_candidates
from domain.pods.requests import is_sidecar, pod_requests
from domain.scheduling.limits import Usage, node_count
from domain.scheduling.pods.waiting import pending_pods
from domain.state.cluster import Cluster
from domain.state.learned import State
from worker.telemetry.page import Page, as_label, label_text

_WELL_KNOWN = {key: as_label(key.rpartition("/")[2]) for key in sorted(names.WELL_KNOWN_LABELS - {names.LINODE_REGION})}
_ON_PODS = ("nodepool", "zone", "arch", "capacity_type", "instance_type", "managed")


def describe_as_karpenter(page: Page, cluster: Cluster, state: State) -> None:
    _pools(page, cluster)
    _plans(page, cluster)
    page.family("karpenter_cluster_state_node_count", "Nodes, and NodeClaims that have none yet.")(node_count(cluster))
    waiting = len(pending_pods(cluster))
    queue = page.family("karpenter_scheduler_queue_depth", "Pods that are waiting for a node.")
    queue(waiting, controller=PROVISIONER, scheduling_id="")
    ignored = page.family("karpenter_scheduler_ignored_pods_count", "Unschedulable pods that Tenon ignores.")
    ignored(sum(pod.unschedulable for pod in cluster.pods) - waiting)
    eligible = page.family("karpenter_voluntary_disruption_eligible_nodes", "Candidates for disruption.")
    candidates = find_candidates(cluster, state).candidates
    for reason in REASONS:
        eligible(sum(reason in each.reasons for each in candidates), reason=reason.lower())


def _pools(page: Page, cluster: Cluster) -> None:
    limit = page.by_resource("karpenter_nodepools_limit", "A NodePool's limits.")
    used = page.by_resource("karpenter_nodepools_usage", "What counts towards a NodePool's limits.")
    cost = page.family("karpenter_nodepools_cost_total", "Dollars an hour, at NodeOverlay prices.")
    allowed = page.family("karpenter_nodepools_allowed_disruptions", "Nodes that budgets let be disrupted at once.")
    consuming = page.family("karpenter_nodepools_nodes_consuming_budgets", "Nodes that count against the budgets.")
    usage, price = Usage(cluster), cluster.catalog.assumed_price
    for pool in cluster.node_pools:
        its, budgets = label_text({"nodepool": pool.name}), allowance(pool, cluster)
        limit(pool.spec.limits, its)
        used(usage.of_pool(pool.name), its)
        claims = (claim for claim in cluster.node_claims if claim.pool_name == pool.name)
        cost(round(sum(price(claim.instance_type, pool.name) for claim in claims), 6), its)
        for reason in REASONS:
            # Karpenter capitalises the reason in these two and nowhere else, and does not subtract one from the other.
            allowed(replace(budgets, busy=0).left(reason, cluster.now), its, reason=reason)
            consuming(budgets.busy, its, reason=reason)


def _plans(page: Page, cluster: Cluster) -> None:
    prefix, catalog = "karpenter_cloudprovider_instance_type", cluster.catalog
    cores = page.family(f"{prefix}_cpu_cores", "An instance type's vCPUs.")
    memory = page.family(f"{prefix}_memory_bytes", "An instance type's memory.")
    available = page.family(f"{prefix}_offering_available", "0 while an instance type is sold out.")
    price = page.family(f"{prefix}_offering_price_estimate", "An instance type's price, in dollars an hour.")
    plans = {plan.id: plan for plan in catalog.linode_types}
    for each in catalog.instance_types(LinodeNodeClass()):
        cores(plans[each.name].vcpus, instance_type=each.name)
        memory(plans[each.name].memory * MIB, instance_type=each.name)
        offering = label_text({"instance_type": each.name, "capacity_type": names.ON_DEMAND, "region": catalog.region})
        available(each.available, offering)
        price(each.billed_price, offering)


def describe_nodes(page: Page, cluster: Cluster) -> None:
    allocatable = page.by_resource("karpenter_nodes_allocatable", "A node's allocatable resources.")
    overhead = page.by_resource("karpenter_nodes_system_overhead", "A node's capacity minus its allocatable resources.")
    requests = page.by_resource("karpenter_nodes_total_pod_requests", "Requests of a node's pods, DaemonSets included.")
    limits = page.by_resource("karpenter_nodes_total_pod_limits", "Limits of a node's pods, DaemonSets included.")
    daemon_requests = page.by_resource("karpenter_nodes_total_daemon_requests", "Requests of a node's DaemonSet pods.")
    daemon_limits = page.by_resource("karpenter_nodes_total_daemon_limits", "Limits of a node's DaemonSet pods.")
    age = page.family("karpenter_nodes_current_lifetime_seconds", "A node's age.")
    labels = {node.name: _labels(node, cluster) for node in cluster.nodes}
    requested = []
    for node in cluster.nodes:
        its, offered, pods = label_text(labels[node.name]), node.status.allocatable, cluster.pods_on(node.name)
        daemons = [pod for pod in pods if pod.owned_by("DaemonSet")]
        requested.append(total(map(pod_requests, pods)))
        allocatable(offered, its)
        overhead({name: amount - offered.get(name, 0) for name, amount in node.status.capacity.items()}, its)
        requests(requested[-1], its)
        limits(total(map(_pod_limits, pods)), its)
        daemon_requests(total(map(pod_requests, daemons)), its)
        daemon_limits(total(map(_pod_limits, daemons)), its)
        age((cluster.now - (node.metadata.creation_timestamp or cluster.now)).total_seconds(), its)
    _utilization(page, total(requested), total(node.status.allocatable for node in cluster.nodes))
    _pods(page, cluster, labels)


def _labels(node: Node, cluster: Cluster) -> dict[str, str]:
    known = {label: node.labels[key] for key, label in _WELL_KNOWN.items() if key in node.labels}
    managed = str(cluster.claim_of(node.name) is not None).lower()
    # Kubernetes has long left a Node's phase empty.
    return {"node_name": node.name, "phase": "", "managed": managed, "nodepool": "", **known}


def _pod_limits(pod: Pod) -> Resources:
    running = (*pod.spec.containers, *filter(is_sidecar, pod.spec.init_containers))
    return {**total(each.resources.limits for each in running), **pod.spec.resources.limits, PODS: 1}


def _utilization(page: Page, requested: Resources, offered: Resources) -> None:
    percent = page.family(
        "karpenter_cluster_utilization_percent", "Pods' requests as a share of all nodes' allocatable resources."
    )
    for name, amount in offered.items():
        if amount:
            percent(100 * requested.get(name, 0) / amount, resource_type=as_label(name))


def _pods(page: Page, cluster: Cluster, node_labels: Mapping[str, Mapping[str, str]]) -> None:
    """Karpenter has a series of 1 for each pod. These are counts, which add up to the same."""
    state = page.family("karpenter_pods_state", "Pods, by namespace, node and phase.")
    places = {name: label_text({key: labels.get(key, "") for key in _ON_PODS}) for name, labels in node_labels.items()}
    counts = Counter(
        (pod.namespace, pod.spec.node_name, pod.status.phase, pod.status.is_true("Ready")) for pod in cluster.pods
    )
    for (namespace, node, phase, ready), count in counts.items():
        flags = {"ready": str(ready).lower(), "scheduled": str(bool(node)).lower()}
        state(count, places.get(node, ""), namespace=namespace, node=node, phase=phase, **flags)
