"""A row of Linode's catalogue that cannot be read is never taken for an instance type that has gone."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

from activities.cloudprovider.catalog import CatalogSource
from domain.apis import names
from domain.disruption.drift import drift_of
from domain.state.timing import Timing
from sandbox.linode.plans import recorded_plans
from tests.domain.disruption.scenes import machine, pool
from tests.support.lifecycle import patched
from tests.support.objects import NOW, cluster

TYPE = "g6-standard-2"


async def catalog_after(*listings):
    """Each listing is a function that rewrites the row of TYPE, or leaves it out by returning None."""

    async def list_rows(path, *_, **__):
        rows = [each.to_json() for each in recorded_plans().values()] if path == "/linode/types" else []
        return list(filter(None, (rewrite(row) if row["id"] == TYPE else row for row in rows)))

    linode = Mock(list=list_rows, call=AsyncMock(return_value={"data": []}))
    source = CatalogSource(linode, Mock(region="us-ord", enterprise=False), 0.075, dry_run=False)
    for rewrite in listings:  # noqa: B007 - `list_rows` reads it.
        await source.refresh(Timing(catalog_period=timedelta(microseconds=1)))
    return source.catalog


def drift_under(catalog):
    made = cluster(pool(plans=[TYPE]), machine("a", TYPE, "1"))
    found = drift_of(made.node_claims[0], replace(made, catalog=catalog, now=NOW + timedelta(days=1)))
    return found and found.reason


def garbled(row):
    return {**row, "transfer": 4000.5}


async def test_the_last_row_that_could_be_read_stands():
    catalog = await catalog_after(dict, garbled, garbled)

    assert catalog.hourly_price(TYPE) == (await catalog_after(dict)).hourly_price(TYPE) is not None
    assert drift_under(catalog) is None


async def test_a_row_that_was_never_readable_makes_no_node_drift_but_a_missing_one_does():
    assert drift_under(await catalog_after(garbled)) is None
    assert drift_under(await catalog_after(garbled, lambda _: None)) == "InstanceTypeNotFound"


async def test_only_linodes_own_list_can_show_that_a_plan_is_gone():
    plan = "g9-future-1"
    made = cluster(pool(plans=[TYPE, plan]), machine("a", TYPE, "1"), now=NOW + timedelta(days=1))
    its_claim = patched(made.node_claims[0], {"metadata": {"labels": {names.INSTANCE_TYPE: plan}}})

    assert drift_of(its_claim, made) is None
    assert drift_of(its_claim, replace(made, catalog=await catalog_after(dict))).reason == "InstanceTypeNotFound"
