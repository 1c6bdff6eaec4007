from datetime import UTC, datetime, timedelta

import pytest

from domain.apis.core import Lease
from domain.state.leases import other_controller

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def lease(holder, age):
    renewed = None if age is None else NOW - timedelta(seconds=age)
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed}
    return Lease.model_validate({"metadata": {"name": "leader", "namespace": "karpenter"}, "spec": spec})


@pytest.mark.parametrize(
    ("holder", "age", "held"),
    [("go", 14, True), ("go", -60, True), ("go", 15, False), ("", 0, False), ("go", None, False)],
)
def test_a_lease_counts_while_it_has_a_holder_and_has_not_run_out(holder, age, held):
    assert bool(other_controller([lease(holder, age)], NOW)) is held


def test_a_holder_whose_clock_is_behind_counts_once_it_is_seen_to_renew():
    seen = {"karpenter/leader": NOW - timedelta(seconds=2)}
    assert other_controller([lease("go", 600)], NOW, seen) == "another Karpenter (go) holds the Lease karpenter/leader"
