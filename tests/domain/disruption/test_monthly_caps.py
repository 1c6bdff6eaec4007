"""A plan with no monthly cap can be the cheaper by the hour and the dearer by the month."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis.nodepool import NodeOverlay
from domain.cloudprovider.linode_types import Price
from domain.scheduling.scheduler import plan_provisioning
from domain.validation.overlays import resolve_overlays
from tests.domain.disruption.scenes import OPTIONS, machine, move, pool
from tests.support.objects import CATALOG, cluster, pod

CAPPED, UNCAPPED = "g6-dedicated-8", "g8-dedicated-16-4"
BOTH = pool(plans=[CAPPED, UNCAPPED])
PATIENT = replace(OPTIONS, consolidation_payback=timedelta(days=365))


def priced(hourly, monthly=None):
    update = {"price": Price(hourly=hourly, monthly=monthly)}
    types = (each.model_copy(update=update) if each.id == UNCAPPED else each for each in CATALOG.linode_types)
    return replace(CATALOG, linode_types=tuple(types))


def bought(catalog):
    [launch] = plan_provisioning(cluster(BOTH, pod(cpu="3", memory="10Gi"), catalog=catalog), OPTIONS).launches
    return launch.instance_type


@pytest.mark.parametrize(
    ("catalog", "plan", "hourly", "monthly"),
    [
        (CATALOG, CAPPED, 0.216, 144),
        (priced(0.21, 0), CAPPED, 0.216, 144),
        (priced(0.21, 140), UNCAPPED, 0.21, 140),
        (priced(0.19), UNCAPPED, 0.19, 138.7),
    ],
)
def test_the_plan_that_bills_less_in_a_month_is_bought_and_shown_at_linodes_prices(catalog, plan, hourly, monthly):
    found = bought(catalog)
    assert (found.name, found.hourly_price, found.billed_price) == (plan, hourly, hourly)
    assert found.monthly_price == pytest.approx(monthly)


@pytest.mark.parametrize("hourly", [0.15, 0.18, 0.19, 0.197, 0.2, 0.205, 0.21, 0.216, 0.23, 0.3])
def test_consolidation_never_undoes_the_planners_choice(hourly):
    catalog = priced(hourly)
    chosen = bought(catalog).name
    assert move(cluster(BOTH, machine("a", chosen, "3", "10Gi"), catalog=catalog), PATIENT) is None


@pytest.mark.parametrize(
    ("running", "hourly", "replacement"),
    [(CAPPED, 0.18, UNCAPPED), (CAPPED, 0.195, None), (UNCAPPED, 0.23, CAPPED), (UNCAPPED, 0.21, None)],
)
def test_a_move_must_lower_both_the_month_and_the_hour(running, hourly, replacement):
    found = move(cluster(BOTH, machine("a", running, "3", "10Gi"), catalog=priced(hourly)), PATIENT)
    assert found == (replacement and ("Underutilized", ["a"], [replacement]))


@pytest.mark.parametrize("adjustment", ["+0.02", "-10%"])
def test_an_overlay_that_adjusts_every_price_keeps_the_order(adjustment):
    overlay = NodeOverlay.model_validate({"metadata": {"name": "all"}, "spec": {"priceAdjustment": adjustment}})
    overlaid = resolve_overlays(cluster(BOTH, overlays=[overlay], gates=frozenset({"NodeOverlay"}))).overlaid
    found = bought(replace(CATALOG, overlaid=overlaid))
    assert (found.name, found.hourly_price != found.billed_price) == (CAPPED, True)
