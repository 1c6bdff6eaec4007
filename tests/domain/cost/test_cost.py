"""Linode's billing rule, a period's sums, and the split among namespaces."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from domain.apis.records import Bill, Event, joined_bills
from domain.cost.billing import bill_of, billed_between
from domain.cost.namespaces import hourly_shares
from domain.cost.report import consolidation_savings, in_period, spending
from tests.domain.disruption.scenes import machine, pool, running
from tests.domain.nodeclaim import scenes
from tests.support.objects import CATALOG, NOW, cluster

START = datetime(2026, 3, 10, 12, 30, tzinfo=UTC)
EVER = datetime(2020, 1, 1, tzinfo=UTC), datetime(2030, 1, 1, tzinfo=UTC)


def hours(count):
    return timedelta(hours=count)


def bill(length=None, start=START, **more):
    fields = {"instance": 1, "instance_type": "g6-standard-2", "hourly_price": 0.036, "monthly_cap": 24, **more}
    return Bill(start=start, end=None if length is None else start + hours(length), **fields)


@pytest.mark.parametrize(
    ("billed", "dollars"),
    [
        (bill(0), 0.036),
        (bill(-0.0002), 0.036),
        (bill(1), 0.036),
        (bill(1.01), 0.072),
        (bill(31 * 24, datetime(2026, 3, 1, tzinfo=UTC)), 24),
        (bill(31 * 24, datetime(2026, 3, 1, tzinfo=UTC), monthly_cap=None), 26.784),
        # The cap starts again with each month, and so does the rounding.
        (bill(31 * 24 + 1.5, datetime(2026, 12, 1, tzinfo=UTC)), 24.072),
        (bill(0.5, datetime(2026, 3, 31, 23, 45, tzinfo=UTC)), 0.072),
    ],
)
def test_each_hour_that_begins_is_billed_up_to_the_months_cap(billed, dollars):
    assert billed_between(billed, *EVER) == pytest.approx(dollars)


def test_adjoining_periods_add_up_to_the_whole():
    chance = random.Random(1)
    for _ in range(200):
        billed, cut = bill(chance.uniform(0, 2000)), START + hours(chance.uniform(-10, 2010))

        parts = billed_between(billed, EVER[0], cut) + billed_between(billed, cut, EVER[1])

        assert parts == pytest.approx(billed_between(billed, *EVER))


def test_a_period_counts_only_its_own_hours_and_only_machines_that_ended_as_never_served():
    bills = [
        bill(1, instance=1),
        bill(5, served=True, instance=2),
        bill(0.1, START + hours(3)),
        bill(None, START + hours(3)),
    ]
    since, now = START + hours(2.5), START + hours(3.5)

    spent = spending(in_period(bills, since), since, now)

    assert (spent.machines, spent.billed, spent.never_served) == (3, 0.108, 0.036)


def test_records_of_one_linode_are_joined_and_a_recycled_pool_has_two():
    unnamed = bill(0.1, instance=None, machine="lke/5")
    earlier_run, later_run = bill(2, machine="lke/5", served=True), bill(None, START + hours(2), node_pool="web")
    recycled, alone = bill(1, instance=2, machine="lke/5"), bill(1, instance=None, machine="lke/6")

    joined = joined_bills([unnamed, earlier_run, later_run, recycled, alone])

    assert joined == [bill(None, machine="lke/5", served=True, node_pool="web"), recycled, alone]


def test_a_claims_bill_starts_at_its_create_call_or_when_lke_replaced_its_linode():
    assert bill_of(scenes.claim((), scenes.record()), CATALOG) is None
    assert bill_of(scenes.claim(annotations=scenes.bought(), age=60), CATALOG).start == NOW
    assert bill_of(scenes.claim(annotations=scenes.bought(replaced_at=START)), CATALOG).start == START
    assert bill_of(scenes.claim(age=60), CATALOG).start == NOW - scenes.seconds(60)


@pytest.mark.parametrize(
    ("purchase", "saved"),
    [({"node_pool": "web"}, 0.2), ({"node_pool": "other"}, 1), ({"node_pool": "web", "replacement": True}, 1)],
)
def test_a_saving_counts_until_its_pool_buys_for_pending_pods(purchase, saved):
    done = Event(time=START, kind="decision", object="disruption/a", message="", node_pools=("web",), hourly_saving=0.1)
    bills = [bill(1, START - hours(1), node_pool="web"), bill(1, START + hours(2), **purchase)]

    savings = consolidation_savings([done], bills, START, START + hours(10))

    assert (savings.decisions, savings.saved) == (1, pytest.approx(saved))


def test_namespaces_and_idle_room_add_up_to_the_price():
    made = cluster(
        pool(), machine("a"), machine("b"), running("a", "2", "1Gi", meta={"namespace": "shop"}), running("a")
    )
    room = made.nodes[0].status.allocatable

    shares = hourly_shares(made)

    assert shares.by_namespace["shop"] == pytest.approx(0.036 * (2000 / room["cpu"] + 2**30 / room["memory"]))
    assert sum(shares.by_namespace.values()) + shares.idle_by_node_pool["default"] == pytest.approx(0.144)
