"""Whatever makes the planner raise is found, wherever it stands among the others."""

import pytest

from domain.scheduling.culprits import find_culprit
from tests.support.objects import cluster, pod, pool

PODS = [pod(f"p{number}") for number in range(7)]
POOLS = [pool(name) for name in "abc"]


def raising_on(*names, needs_a_pod=True):
    def plan(given):
        present = {each.name for each in (*given.pods, *given.node_pools)}
        if present.intersection(names) and (given.pods or not needs_a_pod):
            raise ValueError

    return plan


@pytest.mark.parametrize("culprit", [*PODS, *POOLS], ids=lambda each: each.name)
def test_the_one_pod_or_pool_is_named(culprit):
    assert find_culprit(cluster(PODS, POOLS), raising_on(culprit.name)) is culprit


def test_of_two_bad_pods_one_is_named_and_no_pool():
    assert find_culprit(cluster(PODS, POOLS), raising_on("p0", "p5")).name in ("p0", "p5")


def test_a_pool_is_named_even_if_no_pod_is_pending():
    assert find_culprit(cluster(POOLS), raising_on("b", needs_a_pod=False)).name == "b"


def test_nothing_is_blamed_for_a_fault_that_needs_none_of_them():
    assert find_culprit(cluster(PODS, POOLS), lambda _: 1 / 0) is None
