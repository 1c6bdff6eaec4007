"""A PodDisruptionBudget blocks just the evictions that the Eviction API would refuse."""

import random

import pytest

from domain.apis.workloads import PodDisruptionBudget
from domain.pods.protection import Protections
from tests.support.objects import cluster, expression, pod


def budget(name="web", *, namespace="default", healthy=1, desired=1, **spec):
    status = {"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": 2, "disruptionsAllowed": 0}
    return PodDisruptionBudget.model_validate(
        {"metadata": {"name": name, "namespace": namespace}, "spec": {"selector": {}, **spec}, "status": status}
    )


@pytest.mark.parametrize(
    ("phase", "ready", "budgets", "blocked"),
    [
        ("Running", "True", [budget()], True),
        ("Running", "False", [budget()], False),
        ("Running", "Unknown", [budget()], False),
        ("Running", "False", [budget(healthy=0)], True),
        ("Running", "False", [budget(healthy=0, desired=0)], True),
        ("Running", "False", [budget(healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")], False),
        ("Running", "True", [budget(unhealthyPodEvictionPolicy="AlwaysAllow")], True),
        ("Running", "False", [budget("a"), budget("b")], True),
        ("Pending", "False", [budget(healthy=0)], False),
        ("Pending", "False", [budget("a"), budget("b")], False),
    ],
)
def test_a_pod_that_does_not_serve_may_go_past_a_spent_budget(phase, ready, budgets, blocked):
    its = pod(node="old", status={"phase": phase, "conditions": [{"type": "Ready", "status": ready}]})

    assert bool(Protections(cluster(its, pdbs=budgets)).blocker(its)) == blocked


def test_the_index_finds_the_budgets_that_trying_each_would():
    chance, keys, values, namespaces = random.Random(1), "abc", "xyz", ["default", "other"]

    def labels():
        return {key: chance.choice(values) for key in chance.sample(keys, chance.randint(0, 3))}

    def selector():
        operator = chance.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        clause = expression(chance.choice(keys), operator, *chance.choices(values, k=chance.randint(0, 2)))
        return {"matchLabels": labels(), "matchExpressions": [clause] * chance.randint(0, 1)}

    pdbs = [budget(f"b{each}", namespace=chance.choice(namespaces), selector=selector()) for each in range(200)]
    made = cluster(pdbs=[*pdbs, budget("none", selector=None)])

    for its in (pod(labels=labels(), meta={"namespace": chance.choice(namespaces)}) for _ in range(100)):
        expected = [each for each in pdbs if each.namespace == its.namespace and each.spec.selector.matches(its.labels)]
        assert list(made.pdbs_covering(its)) == expected != []
