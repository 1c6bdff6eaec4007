"""The real kube-scheduler judges Tenon's plans, and the Eviction API its idea of an evictable pod."""

import asyncio
import itertools
import random

import pytest

from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions
from sandbox.tasks import together
from tests.comparison.run import compare
from tests.support.scheduler_cases import CASES
from tests.support.scheduler_trial import Trial, held_to, watching


@pytest.fixture(scope="module")
async def cache(running_sandbox):
    await running_sandbox.reset()
    async with watching(running_sandbox) as cache:
        yield cache


async def test_mixed_clusters_show_no_disagreement(running_sandbox, cache):
    outcomes = await asyncio.gather(*(compare(running_sandbox, cache, seed) for seed in (1, 2, 3, 4)))

    assert [each.disagreements for each in outcomes] == [[]] * 4
    assert all(sum(each.counts[kind] for each in outcomes) for kind in ("planned", "refused", "evictable", "guarded"))


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("make_case", CASES)
async def test_pods_fit_where_they_were_planned_and_one_more_only_where_tenon_says(
    running_sandbox, cache, make_case, seed
):
    case = make_case(random.Random(seed))
    trial = Trial(running_sandbox, cache, f"case-{CASES.index(make_case)}-{seed}", case)
    await trial.prepare()
    made = await asyncio.gather(*(trial.new_pod(app) for app in case.apps for _ in range(app.replicas)))
    pods = {pod["metadata"]["name"]: pod for pod in made}
    cluster = await trial.cluster_with(made, trial.pools())
    plan = plan_provisioning(cluster, SchedulingOptions())
    assert len(plan.unschedulable) == case.left_out

    nodes = await asyncio.gather(*(trial.buy(launch, cluster) for launch in plan.launches))
    planned = [
        held_to(n, pods[pod.name]) for n, launch in zip(nodes, plan.launches, strict=True) for pod in launch.pods
    ]
    await together(*map(trial.kube.create, planned))
    await together(*map(trial.until_bound, planned))

    refusals = []
    for app, node in itertools.product(case.apps, nodes):
        extra = held_to(node, await trial.new_pod(app))
        fits = plan_provisioning(await trial.cluster_with([extra]), SchedulingOptions()).existing
        await trial.kube.create(extra)
        if fits:
            await trial.until_bound(extra)
        else:
            refusals.append(await trial.refusal_of(extra))
            assert refusals[-1], f"kube-scheduler found room for {app.name} on {node}, and Tenon none"
    assert any(case.refusal in refusal for refusal in refusals), refusals
