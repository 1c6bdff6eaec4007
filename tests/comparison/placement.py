"""Every pod that Tenon plans must run, and kube-scheduler must refuse every pod that Tenon refuses."""

import asyncio
import copy
import itertools

from domain.apis import names
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions
from sandbox.machines.pods import STOP_SECONDS
from sandbox.tasks import together
from tests.support import manifests, objects
from tests.support.scheduler_trial import CASE, PLANS, held_to

# A refused pod is tried again after at most 10 s, once anything has changed.
_BINDING_SECONDS = 30
_AS_IT_IS = "on the nodes that there are"
_VARIANT = "example.com/variant"


async def compare_placement(trial, old_nodes, outcome):
    await together(*(_add_old_node(trial, each) for each in old_nodes))
    made = await asyncio.gather(*(trial.new_pod(app) for app in trial.case.apps for _ in range(app.replicas)))
    pods = {pod["metadata"]["name"]: pod for pod in made}
    cluster = await trial.cluster_with(made, trial.pools())
    plan = plan_provisioning(cluster, SchedulingOptions())

    bought = await asyncio.gather(*(trial.buy(launch, cluster) for launch in plan.launches))
    places = [*zip(bought, plan.launches, strict=True), *((each.node, each) for each in plan.existing)]
    planned = [held_to(node, pods[pod.name]) for node, place in places for pod in place.pods]
    outcome.counts.update(planned=len(planned), refused=len(plan.unschedulable))
    if stranded := await _stranded(trial, planned):
        outcome.disagreements += stranded
        return
    refused = {each.pod.labels["app"]: (pods[each.pod.name], each.reason) for each in plan.unschedulable}
    if refused:
        await _try_refused(trial, list(refused.values()), plan.launches, outcome)


async def _add_old_node(trial, old):
    node = await trial.add_node(old.plan, {CASE: trial.name, trial.rack: old.rack})
    for app, terminating in old.residents:
        pod = await trial.new_pod(app)
        pod["metadata"]["annotations"] = {STOP_SECONDS: "3600"}
        await trial.kube.create({**pod, "spec": {**pod["spec"], "nodeName": node}})
        await trial.until(lambda pod=pod: (seen := trial.watched(pod)) and seen.status.phase == "Running", "a resident")
        if terminating:
            await trial.kube.delete("Pod", pod["metadata"]["name"], trial.name, grace_seconds=3600)
            await trial.until(lambda pod=pod: trial.watched(pod).deleting, "a resident to terminate")


async def _stranded(trial, planned):
    """Creates the pods all at once, so that kube-scheduler takes them in an order of its own."""
    await together(*map(trial.kube.create, planned))
    try:
        async with asyncio.timeout(_BINDING_SECONDS):
            await together(*map(trial.until_bound, planned))
    except TimeoutError:
        waiting = (seen for pod in planned if not (seen := trial.watched(pod)).spec.node_name)
        return [f"{each.name} was planned, but {each.status.condition('PodScheduled').message}" for each in waiting]
    return []


async def _try_refused(trial, refused, launches, outcome):
    """Offers the pods the nodes that there are, and then, one at a time, each node that a pool could supply."""

    async def offer(where):
        for pod, reason in list(refused):
            again = copy.deepcopy(pod)
            again["metadata"]["name"] += f"-{next(trial.numbers)}"
            await trial.kube.create(again)
            outcome.counts["offers"] += 1
            if not await trial.refusal_of(again):
                refused.remove((pod, reason))
                if where is _AS_IT_IS and _spreads_under_a_limit(trial, pod):
                    outcome.counts["listed"] += 1
                else:
                    outcome.disagreements.append(f"{pod['metadata']['name']} runs {where}, but was refused: {reason}")

    await offer(_AS_IT_IS)
    for plan in PLANS:
        if variants := list(_suppliable(trial, plan, launches)):
            node = await trial.add_node(plan, {CASE: trial.name})
            for rack, taints in variants:
                await _turn_into(trial, node, rack, taints)
                await offer(f"once a {plan} in rack {rack} joins")
            await trial.remove_node(node)


def _spreads_under_a_limit(trial, pod):
    """A listed difference from kube-scheduler: Tenon counts an empty node even where none can be bought."""
    rules = pod["spec"]["topologySpreadConstraints"]
    by_node = any(
        (each["topologyKey"], each["whenUnsatisfiable"]) == (names.HOSTNAME, "DoNotSchedule") for each in rules
    )
    return by_node and all(pool["limits"] for pool in trial.case.pools)


def _suppliable(trial, plan, launches):
    """Yields the rack and the taints of each node of the plan that the pools' limits still allow."""
    for number, pool in enumerate(trial.case.pools):
        owned = [each.instance_type.name for each in launches if each.pool.name == f"pool-{number}"] + [plan]
        used = {
            "nodes": len(owned),
            "cpu": sum(int(objects.instance_type(p).labels[names.INSTANCE_CPU]) for p in owned),
        }
        if all(used[name] <= int(limit) for name, limit in pool["limits"].items()):
            racks = pool["requirements"][0]["values"] if "requirements" in pool else [None]
            yield from itertools.product(racks, [pool.get("taints", [])])


async def _turn_into(trial, node, rack, taints):
    """Returns once kube-scheduler has seen the change, which it shows by binding a pod that asks for it."""
    variant = {_VARIANT: f"{trial.name}-{next(trial.numbers)}"}
    change = {"metadata": {"labels": {trial.rack: rack, **variant}}, "spec": {"taints": taints}}
    await trial.kube.patch("Node", node, change)
    witness = manifests.pod(variant[_VARIANT], "0", "0", nodeSelector=variant, tolerations=[{"operator": "Exists"}])
    witness["metadata"]["namespace"] = trial.name
    await trial.kube.create(witness)
    await trial.until_bound(witness)
