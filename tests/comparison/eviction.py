"""Tenon must find a pod evictable exactly when the Eviction API accepts a dry run."""

import asyncio

from domain.pods.protection import Protections
from sandbox.kube import KubeError
from sandbox.machines.pods import READY_SECONDS
from sandbox.tasks import together
from tests.support import manifests, objects
from tests.support.scheduler_trial import CASE, PLANS

_AMOUNTS = (0, 1, 1, 2, 3, "0%", "34%", "50%", "100%")
_UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
_ROLE = "example.com/role"


async def compare_eviction(trial, rng, outcome):
    role = {_ROLE: trial.name}
    await trial.add_node(PLANS[0], {CASE: trial.name, **role})
    replicas = {app: rng.randint(1, 4) for app in ("red", "blue")}
    workloads = [manifests.deployment(app, count, "1m", nodeSelector=role) for app, count in replicas.items()]
    starting = manifests.pod("starting", "1m", nodeSelector=role, annotations={READY_SECONDS: "3600"})
    loose = [manifests.pod("bare", "1m", nodeSelector=role), starting][: rng.randint(0, 2)]
    for pod in loose:
        pod["metadata"]["labels"]["app"] = rng.choice(["red", "loose"])
    await together(*(trial.kube.create(_in(trial, each)) for each in (*workloads, *loose)))

    def own_pods():
        return [each for each in trial.cache.pods.objects.values() if each.spec.node_selector == role]

    def have_started():
        pods = own_pods()
        started = [each.status.is_true("Ready") or (each.name == "starting" and each.spec.node_name) for each in pods]
        return len(pods) == sum(replicas.values()) + len(loose) and all(started)

    await trial.until(have_started, "the pods to evict")
    for pod in sorted(own_pods(), key=lambda each: (each.labels["app"], each.name)):
        if rng.random() < 0.25 and pod.name != "starting":
            await trial.kube.patch("Pod", pod.name, _UNREADY, trial.name, subresource="status", strategic=True)
    budgets = [_budget(rng, number) for number in range(rng.randint(1, 3))]
    await together(*(trial.kube.create(_in(trial, each)) for each in budgets))

    verdicts = await trial.until(lambda: _verdicts(trial, own_pods, len(budgets)), "the budgets to hold still")
    for pod, blocker, refusal in verdicts:
        outcome.counts["guarded" if refusal else "evictable"] += 1
        if bool(blocker) != bool(refusal):
            outcome.disagreements.append(f"of evicting {pod}, Tenon says {blocker!r} and the API {refusal!r}")


def _in(trial, manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "namespace": trial.name}}


def _budget(rng, number):
    some = {"matchExpressions": [objects.expression("app", "In", *rng.sample(["red", "blue", "loose"], 2))]}
    selector = rng.choice(
        [{"matchLabels": {"app": app}} for app in ("red", "red", "blue", "blue", "loose")] + [some, None]
    )
    spec = {rng.choice(["minAvailable", "maxUnavailable"]): rng.choice(_AMOUNTS), "selector": selector}
    policy = rng.choice([None, "IfHealthyBudget", "AlwaysAllow"])
    return manifests.pdb(name=f"budget-{number}", unhealthyPodEvictionPolicy=policy, **spec)


async def _verdicts(trial, own_pods, budgets):
    """Returns both verdicts on each pod, or None if they were not about one and the same state."""

    async def versions():
        found = [*await trial.kube.list("PodDisruptionBudget", trial.name), *await trial.kube.list("Pod", trial.name)]
        return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in found}

    before, cluster, pods = await versions(), trial.cache.snapshot(objects.CATALOG), own_pods()
    pdbs = [each for each in cluster.pdbs if each.namespace == trial.name]
    current = all(before.get(each.metadata.uid) == each.metadata.resource_version for each in (*pdbs, *pods))
    stored = await trial.kube.list("PodDisruptionBudget", trial.name)
    # Until the controller has written a condition, the API server refuses every eviction, and only for a moment.
    if not current or len(pdbs) < budgets or not all(each["status"].get("conditions") for each in stored):
        return None
    refusals = await asyncio.gather(*(_dry_run(trial, pod) for pod in pods))
    blockers = map(Protections(cluster).blocker, pods)
    return await versions() == before and list(zip([pod.name for pod in pods], blockers, refusals, strict=True))


async def _dry_run(trial, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    path = f"/api/v1/namespaces/{trial.name}/pods/{pod.name}/eviction"
    try:
        await trial.kube.request("POST", path, eviction, params={"dryRun": "All"})
    except KubeError as error:
        return error.message
    return None
