"""Properties of plans for seeded random clusters."""

import os
import random
import subprocess
import sys
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import pytest

from domain.nodeclaim.startup_gate import pods_to_nominate
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.scheduling.builders import away_from
from tests.domain.scheduling.checker import faults
from tests.domain.scheduling.random_clusters import random_cluster
from tests.support.objects import NOW, bound, cluster, instance_type, opened, replicas, with_launches

SEEDS = range(120)


@cache
def planned(seed):
    before, options = random_cluster(seed)
    return before, options, plan_provisioning(before, options)


def outline(result):
    return (
        [(x.pool.name, x.instance_type.name, dict(x.custom_labels), [p.key for p in x.pods]) for x in result.launches],
        [(each.node, [pod.key for pod in each.pods]) for each in result.existing],
        [(each.pod.key, each.reason) for each in result.unschedulable],
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_every_pod_can_run_where_it_is_planned(seed):
    assert faults(*planned(seed)) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_planning_again_with_the_claims_in_flight_buys_nothing(seed):
    before, options, first = planned(seed)

    again = plan_provisioning(with_launches(before, first), options)

    assert outline(again)[0] == []
    assert len(again.unschedulable) <= len(first.unschedulable)


@pytest.mark.parametrize("seed", SEEDS)
def test_planning_again_after_some_nodes_opened_buys_nothing(seed):
    before, options, first = planned(seed)
    after, rng = with_launches(before, first), random.Random(seed)
    for claim in after.node_claims[len(before.node_claims) :]:
        if rng.random() < 0.5:
            arriving = {
                pod.key for pod in pods_to_nominate([claim.name], after, options)[claim.name] if rng.random() < 0.8
            }
            open_claim, node = opened(claim, since=NOW)
            after = replace(
                after,
                node_claims=[open_claim if each is claim else each for each in after.node_claims],
                nodes=[*after.nodes, node],
                pods=[bound(pod, node.name) if pod.key in arriving else pod for pod in after.pods],
            )

    assert outline(plan_provisioning(after, options))[0] == []


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_the_order_of_the_input_does_not_matter(seed):
    before, options, first = planned(seed)
    lists = {each.name: value for each in fields(before) if isinstance(value := getattr(before, each.name), list)}

    backwards = replace(before, **{name: value[::-1] for name, value in lists.items()})

    assert outline(plan_provisioning(backwards, options)) == outline(first)


def test_the_hash_seed_does_not_matter():
    script = f"from {__name__} import *; print([outline(planned(seed)[2]) for seed in range(25)])"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}

    other = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[3], capture_output=True, text=True
    )

    assert other.stdout == f"{[outline(planned(seed)[2]) for seed in range(25)]}\n", other.stderr


def test_the_checker_notices_an_overfull_node_and_a_broken_rule():
    before, options = cluster(replicas("web", 2, "3", affinity=away_from("web"))), random_cluster(0)[1]
    result = plan_provisioning(before, options)
    together = replace(result.launches[0], pods=tuple(before.pods))
    roomy = replace(together, instance_type=instance_type("g6-standard-8"))

    assert faults(before, options, replace(result, launches=(together,)))[0].endswith("resources")
    assert faults(before, options, replace(result, launches=(roomy,)))[0].endswith("anti-affinity")
