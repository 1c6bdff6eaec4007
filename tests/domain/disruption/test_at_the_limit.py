"""A replacement borrows its old node's share of a limit, and the pool never keeps both."""

import pytest

from domain.scheduling.limits import overdrawn
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.disruption.scenes import OPTIONS, TERMINATING, changed, decided, drifted, machine, move, pool
from tests.support.objects import cluster, pod


def capped(cpu):
    return pool(plans=["g6-standard-4"], limits={"cpu": cpu})


@pytest.mark.parametrize(("waiting", "replaced"), [([], True), ([pod("late", "3")], False), ([pod("huge", "9")], True)])
def test_no_node_is_replaced_while_a_pod_that_waits_for_the_limit_would_take_the_replacement(waiting, replaced):
    assert bool(move(cluster(capped("4"), drifted("a", cpu="3"), waiting))) == replaced


@pytest.mark.parametrize(("limit", "over"), [("4", True), ("8", False)])
def test_a_replacement_is_overdrawn_if_the_pool_cannot_hold_it_beside_the_old_node(limit, over):
    _, ready = decided(cluster(capped(limit), drifted("a", cpu="3")), "ready")

    assert overdrawn(ready.node_claim("one-0"), ready) == over


def test_a_node_that_may_only_have_been_recycled_keeps_its_share_until_its_claim_is_deleted():
    its_claim, its_node = machine("a")
    going, waiting = changed(its_node, metadata=TERMINATING), pod("late", "3")

    def launches(claim):
        return len(plan_provisioning(cluster(capped("4"), claim, going, waiting), OPTIONS).launches)

    assert (launches(its_claim), launches(changed(its_claim, metadata=TERMINATING))) == (0, 1)
