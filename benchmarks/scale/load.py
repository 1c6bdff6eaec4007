"""The pool and the workloads."""

import asyncio
from collections.abc import Awaitable, Callable

from domain.apis.meta import Json
from sandbox.cluster import Sandbox
from worker.cli.demo.manifests import NODE_CLASS, NODE_POOL

PODS_PER_NODE = 20
NODES_PER_DEPLOYMENT = 5
PLAN = "g6-standard-4"
# Twenty of these fill the plan's four cores beside LKE's DaemonSets.
_POD_CPU = "185m"
_GIVE_UP_SECONDS = 900


async def apply_pool(sandbox: Sandbox) -> None:
    """It consolidates, so that the searches count towards what an idle cluster costs."""
    one_plan = [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [PLAN]}]
    template = {"spec": {**NODE_POOL["spec"]["template"]["spec"], "requirements": one_plan}}
    disruption = {
        "consolidationPolicy": "WhenEmptyOrUnderutilized",
        "consolidateAfter": "30s",
        "budgets": [{"nodes": "50%"}],
    }
    await sandbox.kube.apply(NODE_CLASS)
    await sandbox.kube.apply({**NODE_POOL, "spec": {"template": template, "disruption": disruption}})


def deployment(name: str, replicas: int, cpu: str, memory: str = "64Mi") -> Json:
    """With the labels, variables and probe that a chart would give it, since a watch has to read past them."""
    labels = {"app": name, **{f"app.kubernetes.io/{key}": f"{name}-{key}" for key in ("name", "instance", "version")}}
    container = {
        "name": "main",
        "image": "pause",
        "env": [{"name": f"SETTING_{number}", "value": f"{name}-value-{number}"} for number in range(10)],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


async def grow_to(sandbox: Sandbox, nodes: int) -> None:
    for number in range(nodes // NODES_PER_DEPLOYMENT):
        # No two Deployments ask for the same, so the planner cannot count them as one.
        app = deployment(f"app-{number}", NODES_PER_DEPLOYMENT * PODS_PER_NODE, _POD_CPU, f"{128 + 4 * number}Mi")
        await sandbox.kube.apply(app)
    await until_settled(sandbox, nodes)


async def until_settled(sandbox: Sandbox, nodes: int) -> None:
    async def settled() -> bool:
        deployments = await sandbox.kube.list("Deployment", "default")
        if any(each["status"].get("readyReplicas", 0) != each["spec"]["replicas"] for each in deployments):
            return False
        claims = await sandbox.kube.list("NodeClaim")
        return len(claims) == nodes and all(map(_is_ready, claims))

    await until(settled)


async def until(check: Callable[[], Awaitable[bool]]) -> None:
    async with asyncio.timeout(_GIVE_UP_SECONDS):
        while not await check():
            await asyncio.sleep(2)


def _is_ready(claim: Json) -> bool:
    conditions = claim.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
