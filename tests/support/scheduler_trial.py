"""Buys the nodes that a plan names, with no worker, and asks the real kube-scheduler about pods.

A pod is held to one node by an extended resource that only that node has. Unlike a selector or a taint, that changes
nothing in how a spread is counted.
"""

import asyncio
import copy
import itertools
from contextlib import asynccontextmanager
from dataclasses import replace

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient, parse
from domain.scheduling.node_claims import claim_manifest
from sandbox.cluster import AT_ONCE
from sandbox.tasks import together
from tests.domain.scheduling.builders import DRIVER, mounts
from tests.support import objects
from tests.support.scheduler_cases import RACK
from tests.support.waiting import eventually
from tests.support.world import PATIENCE

CASE = "example.com/case"
PLANS = ("g6-standard-2", "g6-standard-4")
PENDING = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


@asynccontextmanager
async def watching(sandbox):
    """Yields the watches on a sandbox that trials share, each with a namespace and nodes of its own."""
    sandbox.machines.boot = AT_ONCE
    kube = await KubeClient.connect(sandbox.env["KUBECONFIG"])
    cache = ClusterCache(kube, "kube-system", frozenset())
    await cache.load()
    following = asyncio.create_task(cache.follow())
    try:
        yield cache
    finally:
        following.cancel()
        await asyncio.wait([following])
        await kube.close()


class Trial:
    def __init__(self, sandbox, cache, name, case):
        self.sandbox, self.kube, self.cache, self.name, self.case = sandbox, sandbox.kube, cache, name, case
        # A rack of another case would count in a spread that ignores node affinity.
        self.rack = f"{RACK}-{name}"
        self.numbers, self.nudges = itertools.count(), itertools.count()
        self.lke_pools = {}

    def own(self, value):
        """The value with this trial's rack label in place of the general one."""
        if isinstance(value, dict):
            return {self.own(key): self.own(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.own(each) for each in value]
        return self.rack if value == RACK else value

    async def until(self, check, what):
        return await eventually(check, timeout=PATIENCE, what=what)

    async def prepare(self):
        await self.kube.create({"kind": "Namespace", "metadata": {"name": self.name}})
        await self.until(lambda: self.kube.get("ServiceAccount", "default", self.name), "the namespace")
        for each in copy.deepcopy(self.case.objects):
            if each["kind"] == "DaemonSet":
                each["spec"]["template"]["spec"].setdefault("nodeSelector", {})[CASE] = self.name
            if each["kind"] != "RuntimeClass":
                each["metadata"]["namespace"] = self.name
            uid = (await self.kube.create(each))["metadata"]["uid"]
            await self.until(lambda uid=uid: uid in self.watched_uids(), each["kind"])

    def watched_uids(self):
        return {each.metadata.uid for watch in self.cache.informers for each in watch.objects.values()}

    async def new_pod(self, app):
        """A manifest, once its volumes exist."""
        name, spec = f"{app.name}-{next(self.numbers)}", self.own(app.spec)
        volumes = {f"{self.name}-{name}-{at}": rack for at, rack in enumerate(app.volumes)}
        await together(*itertools.starmap(self.add_volume, volumes.items()))
        spec |= {"nodeSelector": {**spec.get("nodeSelector", {}), CASE: self.name}, "volumes": mounts(*volumes)}
        metadata = {"name": name, "namespace": self.name, "labels": {"app": app.name, **app.labels}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    async def add_volume(self, name, rack):
        size, shared = {"storage": "10Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        place = {"required": {"nodeSelectorTerms": [{"matchExpressions": [objects.expression(self.rack, "In", rack)]}]}}
        metadata = {"name": name, "namespace": self.name}
        volume = {"capacity": size, "csi": {"driver": DRIVER, "volumeHandle": name}, "nodeAffinity": place}
        claim = {"resources": {"requests": size}, "volumeName": name}
        spec = {**shared, **volume, "claimRef": metadata}
        await self.kube.create({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        await self.kube.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {**shared, **claim}})

        async def is_bound():
            seen = self.cache.pvcs.objects.get(f"{self.name}/{name}")
            if seen and seen.status.phase == "Bound":
                return any(each.name == name for each in self.cache.snapshot(objects.CATALOG).volumes)
            # A controller that saw the claim before its volume would not look again until its next sweep.
            nudge = {"metadata": {"annotations": {"nudge": str(next(self.nudges))}}}
            await self.kube.patch("PersistentVolumeClaim", name, nudge, self.name)
            return False

        await self.until(is_bound, f"volume {name}")

    def _csi_nodes(self):
        return {each.name for each in self.cache.snapshot(objects.CATALOG).csi_nodes}

    async def cluster_with(self, pods, pools=()):
        """The cluster as it would be with these pods pending, as the API server would admit them."""
        path = f"/api/v1/namespaces/{self.name}/pods"
        admitted = await asyncio.gather(*(self.kube.request("POST", path, p, params={"dryRun": "All"}) for p in pods))
        cluster = self.cache.snapshot(objects.CATALOG)
        pending = [parse(kinds.PODS, {**pod, "status": PENDING}) for pod in admitted]
        bound = [pod for pod in cluster.pods if pod.spec.node_name in self.lke_pools]
        nodes = [node for node in cluster.nodes if node.name in self.lke_pools]
        return replace(
            cluster, nodes=nodes, pods=bound + pending, node_pools=pools, node_classes=[objects.node_class()]
        )

    def pools(self):
        return [
            objects.pool(f"pool-{at}", plans=PLANS, labels={CASE: self.name}, **self.own(given))
            for at, given in enumerate(self.case.pools)
        ]

    async def buy(self, launch, cluster):
        """A node as the launch's claim describes it, once its DaemonSets are on it."""
        claim = claim_manifest(launch, "unused", cluster)
        return await self.add_node(
            launch.instance_type.name, claim["metadata"]["labels"], claim["spec"].get("taints", [])
        )

    async def add_node(self, plan, labels, taints=()):
        pool = self.sandbox.linode.add_pool(plan, taints=[{"value": "", **t} for t in taints])
        name = self.sandbox.linode.instances[pool.nodes[0].instance_id].label
        self.lke_pools[name] = pool.id
        nodes = self.cache.nodes.objects
        await self.until(lambda: name in nodes and "lke.linode.com/pool-id" in nodes[name].labels, f"node {name}")
        await self.kube.patch("Node", name, {"metadata": {"labels": labels}})
        seats = {seat_on(name): "1000"}
        await self.kube.patch("Node", name, {"status": {"capacity": seats, "allocatable": seats}}, subresource="status")
        known = {**nodes[name].labels, **labels}.items()
        daemon_sets = self.cache.snapshot(objects.CATALOG).daemon_sets
        daemons = sum(each.spec.template.spec.node_selector.items() <= known for each in daemon_sets)

        def is_open():
            node, pods = nodes[name], self.cache.pods.objects.values()
            assert (len(node.spec.taints), sum(pod.spec.node_name == name for pod in pods)) == (len(taints), daemons)
            return seat_on(name) in node.status.allocatable and name in self._csi_nodes()

        await self.until(is_open, f"node {name} to open")
        return name

    async def remove_node(self, name):
        self.sandbox.linode.remove_pool(self.lke_pools.pop(name))
        await self.until(lambda: name not in self.cache.nodes.objects, f"node {name} to go")

    def watched(self, pod):
        return self.cache.pods.objects.get(f"{self.name}/{pod['metadata']['name']}")

    async def until_bound(self, pod):
        def check():
            seen = self.watched(pod)
            assert seen, "it has not been seen"
            assert seen.spec.node_name, seen.status.condition("PodScheduled")
            return True

        await self.until(check, f"kube-scheduler to bind {pod['metadata']['name']}")

    async def refusal_of(self, pod):
        """What kube-scheduler says against the pod, or nothing if it binds it."""
        seen = await self.until(lambda: (p := self.watched(pod)) and (p.spec.node_name or p.unschedulable) and p, "it")
        await self.kube.delete("Pod", seen.name, self.name, grace_seconds=0)
        return "" if seen.spec.node_name else seen.status.condition("PodScheduled").message


def seat_on(node):
    return f"example.com/{node}"


def held_to(node, pod):
    pod = copy.deepcopy(pod)
    pod["spec"]["containers"][0]["resources"]["limits"] = {seat_on(node): "1"}
    return pod
