"""Karpenter's series for each node, which are most of a scrape."""

from collections import Counter
from collections.abc import Mapping

from domain.apis import names
from domain.apis.core import Node
from domain.apis.pod import Pod
from domain.apis.quantity import PODS, Resources, total
from domain.pods.requests import is_sidecar, pod_requests
from domain.state.cluster import Cluster
from worker.telemetry.page import Page, as_label, label_text

_WELL_KNOWN = {key: as_label(key.rpartition("/")[2]) for key in sorted(names.WELL_KNOWN_LABELS - {names.LINODE_REGION})}
_ON_PODS = ("nodepool", "zone", "arch", "capacity_type", "instance_type", "managed")


def describe_nodes(page: Page, cluster: Cluster) -> None:
    allocatable = page.by_resource("karpenter_nodes_allocatable", "What a node offers to pods.")
    overhead = page.by_resource("karpenter_nodes_system_overhead", "A node's capacity less what it offers.")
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
    percent = page.family("karpenter_cluster_utilization_percent", "Requests over what all nodes offer.")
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
