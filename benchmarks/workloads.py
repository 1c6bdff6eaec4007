"""Seeded sets of Deployments, and the clusters in which all their pods are pending."""

import itertools
import random
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from domain.apis import names
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY, MIB, PODS
from domain.apis.workloads import DaemonSet
from domain.cloudprovider.instance_types import Catalog, InstanceType
from domain.cloudprovider.linode_types import recorded_types
from domain.state.cluster import Cluster

Rule = Literal["", "apart", "node-spread", "zone-spread", "zone-affinity", "node-affinity"]
# Millicores, MiB and pod slots.
Amounts = tuple[int, int, int]

# The least and most millicores of a pod, and the least and most MiB per core.
PROFILES = {"services": (50, 1600, 500, 6000), "jobs": (800, 5000, 700, 3000), "caches": (100, 1200, 6000, 24000)}
# The classes of instance type that each NodePool allows, and its most vCPUs.
POOLS = {
    "open": (("standard", "dedicated", "highmem", "premium"), 64),
    "tuned": (("standard", "dedicated"), 32),
    "dedicated": (("dedicated",), 32),
}

_CATALOG = Catalog(recorded_types())
_DEFAULT = {"name": "default"}
_NODE_CLASS = LinodeNodeClass.model_validate({"metadata": _DEFAULT})
_ROUND_MILLICORES = (100, 250, 500, 1000, 1500)
_ROUND_MEBIBYTES = (128, 256, 512, 1024, 2048, 4096)
_DAEMON = (300, 250, 1)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_RULES: tuple[Rule, ...] = ("node-spread", "zone-spread", "zone-affinity", "apart", "node-affinity")


@dataclass(frozen=True)
class App:
    name: str
    size: Amounts
    replicas: int
    rule: Rule = ""


_AGENT = App("agent", _DAEMON, 1)


@dataclass(frozen=True)
class Machine:
    price: float
    # What is left for pods beside the DaemonSet.
    room: Amounts
    # What Tenon compares: a whole month's bill, as an hourly price.
    steady_price: float = 0


def generate(profile: str, pods: int, seed: int, *, with_rules: bool = False) -> list[App]:
    """Deployments of 1 to 30 replicas. With rules three fifths have one; without, one small one in five is apart."""
    chance, apps = random.Random(f"{profile} {pods} {seed}"), list[App]()
    least_cpu, most_cpu, least_ratio, most_ratio = PROFILES[profile]
    while pods:
        cpu = 50 * round(least_cpu * (most_cpu / least_cpu) ** chance.random() / 50)
        memory = 64 * (1 + int(cpu * chance.uniform(least_ratio, most_ratio) / 64_000))
        replicas = min(pods, int(31 ** chance.random()))
        rule: Rule = "apart" if replicas <= 5 and chance.random() < 0.2 else ""
        if with_rules:
            rule = chance.choice(_RULES) if len(apps) % 5 < 3 else ""
            # They must all fit on one node.
            replicas = min(replicas, 8) if rule == "node-affinity" else replicas
        apps.append(App(f"app{len(apps)}", (cpu, memory, 1), replicas, rule))
        pods -= replicas
    return apps


def web_apps(seed: int, *, deployments: int = 20, pods: int = 150) -> list[App]:
    """Deployments whose requests are the round numbers that people type. Some of the small ones keep apart."""
    chance = random.Random(f"web {seed}")
    cuts = sorted(chance.sample(range(1, pods), deployments - 1))
    apps = []
    for number, (start, end) in enumerate(itertools.pairwise([0, *cuts, pods])):
        size = chance.choice(_ROUND_MILLICORES), chance.choice(_ROUND_MEBIBYTES), 1
        apps.append(App(f"app{number}", size, end - start, "apart" if end - start <= 6 and number % 4 == 0 else ""))
    return apps


def machines(pool: str, most_vcpus: int = sys.maxsize) -> list[Machine]:
    classes, cap = POOLS[pool]
    return [
        machine_of(each)
        for each in _CATALOG.instance_types(_NODE_CLASS)
        if each.labels[names.INSTANCE_CLASS] in classes and int(each.labels[names.INSTANCE_CPU]) <= min(cap, most_vcpus)
    ]


def machine_of(plan: InstanceType) -> Machine:
    room = plan.allocatable
    left = room[CPU] - _DAEMON[0], room[MEMORY] // MIB - _DAEMON[1], room[PODS] - _DAEMON[2]
    return Machine(plan.hourly_price, left, plan.steady_price)


def pending_cluster(apps: list[App], pool: str) -> Cluster:
    return Cluster(
        now=datetime(2026, 1, 1, tzinfo=UTC),
        catalog=_CATALOG,
        node_classes=[_NODE_CLASS],
        node_pools=[NodePool.model_validate(_pool(pool))],
        daemon_sets=[DaemonSet.model_validate(_workload("DaemonSet", _AGENT))],
        pods=[pod_of(app, number) for app in apps for number in range(app.replicas)],
    )


def manifests(apps: list[App], pool: str) -> list[Json]:
    """The same cluster, as objects to apply."""
    node_class = {"apiVersion": f"{names.LINODE}/v1alpha1", "kind": names.NODE_CLASS_KIND, "metadata": _DEFAULT}
    deployments = [_workload("Deployment", app, replicas=app.replicas) for app in apps]
    return [{**node_class, "spec": {}}, _pool(pool), _workload("DaemonSet", _AGENT), *deployments]


def _pool(pool: str) -> Json:
    classes, most_vcpus = POOLS[pool]
    node_spec = {
        "nodeClassRef": {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, **_DEFAULT},
        "requirements": [
            {"key": names.INSTANCE_CLASS, "operator": "In", "values": list(classes)},
            {"key": names.INSTANCE_CPU, "operator": "Lt", "values": [str(most_vcpus + 1)]},
        ],
    }
    spec = {"template": {"spec": node_spec}}
    return {"apiVersion": f"{names.KARPENTER}/v1", "kind": "NodePool", "metadata": _DEFAULT, "spec": spec}


def _workload(kind: str, app: App, **more: int) -> Json:
    labels = {"app": app.name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": _spec(app)}}
    metadata = {"name": app.name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {**spec, **more}}


def pod_of(app: App, number: int) -> Pod:
    owner = {"kind": "ReplicaSet", "name": app.name, "controller": True}
    return Pod.model_validate(
        {
            "metadata": {"name": f"{app.name}-{number}", "labels": {"app": app.name}, "ownerReferences": [owner]},
            "spec": _spec(app),
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        }
    )


def _spec(app: App) -> Json:
    requests = {CPU: f"{app.size[0]}m", MEMORY: f"{app.size[1]}Mi"}
    spec: Json = {"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]}
    key = names.ZONE if app.rule.startswith("zone") else names.HOSTNAME
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app.name}}}
    if app.rule.endswith("spread"):
        spec["topologySpreadConstraints"] = [{**term, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}]
    elif app.rule:
        spec["affinity"] = {"podAntiAffinity" if app.rule == "apart" else "podAffinity": {_REQUIRED: [term]}}
    return spec
