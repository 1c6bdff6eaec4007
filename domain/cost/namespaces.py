"""Splits the present price of Tenon's nodes among namespaces, by what their pods request."""

from collections import defaultdict
from dataclasses import dataclass

from domain.apis.quantity import CPU, MEMORY
from domain.cloudprovider.capacity import GPU
from domain.pods.requests import pod_requests
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class Shares:
    """Dollars an hour."""

    by_namespace: dict[str, float]
    idle_by_node_pool: dict[str, float]


def hourly_shares(cluster: Cluster) -> Shares:
    """Divides each node's price evenly among its CPU, memory and any GPUs, and each of those by requests."""
    used, idle = defaultdict[str, float](float), defaultdict[str, float](float)
    for claim in (each for each in cluster.node_claims if each.launched):
        node, price = cluster.node_of(claim), cluster.catalog.hourly_price(claim.instance_type) or 0
        allocatable = node.status.allocatable if node else {}
        requests = [
            (pod, pod_requests(pod)) for pod in (cluster.pods_on(node.name) if node else ()) if not pod.finished
        ]
        resources, left = [name for name in (CPU, MEMORY, GPU) if allocatable.get(name)], price
        for name in resources:
            # Static pods and resized ones can ask for more than the node has.
            room = max(allocatable[name], sum(each.get(name, 0) for _, each in requests))
            for pod, requested in requests:
                share = price / len(resources) * requested.get(name, 0) / room
                used[pod.namespace] += share
                left -= share
        idle[claim.pool_name] += max(0, left)
    return Shares(dict(used), dict(idle))
