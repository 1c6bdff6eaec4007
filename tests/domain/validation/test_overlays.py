"""NodeOverlays: what they make of the catalogue, and what is decided with it."""

from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.decision import Decision, Member
from domain.apis.nodepool import NodeOverlay
from domain.apis.quantity import GIB, MIB
from domain.disruption.drift import drift_of
from domain.explain.preview import preview
from domain.scheduling.features import prepared, with_features
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.scheduler import plan_provisioning
from domain.state import gates
from domain.state.breakers import Streak
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.validation.overlays import CONFLICT, resolve_overlays
from tests.domain.manifests.manifest_builders import obj, workload
from tests.domain.scheduling.builders import plans, refused
from tests.support.manifests import example
from tests.support.objects import (
    NOW,
    claim,
    cluster,
    container,
    expression,
    instance_type,
    node_class,
    opened,
    pod,
    pool,
    replicas,
)
from tests.worker.cli.plan.test_command import planned

ON = frozenset({gates.NODE_OVERLAY})
OPTIONS = SchedulingOptions()
PLAN, FUSE = "g6-standard-4", "smarter-devices/fuse"


def overlay(name="a", *plans, requirements=(), **spec):
    requirements = [*requirements, *([expression(names.INSTANCE_TYPE, "In", *plans)] if plans else [])]
    return NodeOverlay.model_validate({"metadata": {"name": name}, "spec": {"requirements": requirements, **spec}})


def seen(overlays, *objects, gates=ON):
    return with_features(cluster(*objects, overlays=overlays, gates=gates))


def offered(overlays, *objects, plan=PLAN, pool="default", **more):
    types = seen(overlays, *objects, **more).catalog.instance_types(node_class(), pool)
    return next(each for each in types if each.name == plan)


def problems(*overlays):
    return resolve_overlays(cluster(overlays=overlays)).problems


def fuse_pod():
    return pod("fuse", containers=[container(requests={FUSE: 1})])


@pytest.mark.parametrize(
    ("spec", "price"),
    [
        ({"price": "5.00"}, 5),
        ({"price": "0"}, 0),
        ({"priceAdjustment": "+15%"}, 0.0828),
        ({"priceAdjustment": "-10%"}, 0.0648),
        ({"priceAdjustment": "-100%"}, 0),
        ({"priceAdjustment": "+5.00"}, 5.072),
        ({"priceAdjustment": "-2.50"}, 0),
    ],
)
def test_a_price_is_replaced_or_adjusted_and_the_bill_is_not(spec, price):
    found = offered([overlay(**spec)])
    assert (found.hourly_price, found.billed_price) == (price, 0.072)
    assert offered([overlay(**spec)], gates=frozenset()).hourly_price == 0.072


def test_the_heavier_overlay_sets_the_price_and_capacities_merge():
    light = overlay("a", PLAN, weight=5, priceAdjustment="-10%", capacity={"hugepages-2Mi": "50Mi", FUSE: 1})
    heavy = overlay("b", PLAN, weight=10, priceAdjustment="-20%", capacity={"custom-device/gpu": 1, FUSE: 7})

    found, plain = offered([light, heavy]), instance_type(PLAN)

    added = {"hugepages-2Mi": 50 * MIB, "custom-device/gpu": 1, FUSE: 7}
    assert (found.hourly_price, found.capacity) == (0.0576, {**plain.capacity, **added})
    assert found.allocatable == {**plain.allocatable, **added, "memory": plain.allocatable["memory"] - 50 * MIB}
    assert problems(light, heavy) == {}


@pytest.mark.parametrize(
    ("requirement", "matched"),
    [
        (expression(names.INSTANCE_CPU, "Gte", "4"), {"default", "batch"}),
        (expression(names.INSTANCE_CPU, "Gte", "32"), set()),
        (expression(names.CAPACITY_TYPE, "In", "spot"), set()),
        (expression(names.NODE_POOL, "In", "batch"), {"batch"}),
        (expression("team", "In", "ml"), {"batch"}),
        (expression("team", "DoesNotExist"), {"default"}),
        (expression("required", "Exists"), set()),
    ],
)
def test_requirements_see_the_instance_type_and_the_pools_name_and_labels(requirement, matched):
    pools = pool(), pool("batch", labels={"team": "ml"}, requirements=[expression("required", "In", "yes")])
    overlays = [overlay(requirements=[requirement], price="1")]
    assert {each.name for each in pools if offered(overlays, pools, pool=each.name).hourly_price == 1} == matched
    assert problems(*overlays) == {}


def test_of_equal_weights_that_clash_the_earlier_name_applies_nowhere():
    early = overlay("a", PLAN, "g6-standard-2", price="1", capacity={FUSE: 1})
    late = overlay("b", PLAN, capacity={FUSE: 1})

    assert problems(early, late) == problems(late, early) == {"a": CONFLICT}
    assert offered([early, late], plan="g6-standard-2") == instance_type("g6-standard-2")
    assert offered([early, late]).capacity[FUSE] == 1


@pytest.mark.parametrize(
    ("overlays", "losers"),
    [
        ([overlay("a", price="1"), overlay("b", priceAdjustment="+1"), overlay("c", weight=1, price="2")], {"a"}),
        (
            [overlay("a", capacity={FUSE: 1}), overlay("b", capacity={"x/y": 1}), overlay("c", capacity={FUSE: 2})],
            {"a"},
        ),
        ([overlay("a", price="1"), overlay("b", capacity={FUSE: 1})], set()),
        ([overlay("a", PLAN, price="1"), overlay("b", "g6-standard-2", price="2")], set()),
        ([overlay("a", PLAN, price="1"), overlay("b", price="2"), overlay("c", "g6-standard-2", price="3")], {"b"}),
    ],
    ids=["under a heavier one", "with a third between", "other fields", "other plans", "a loser blocks nobody"],
)
def test_only_a_real_clash_is_a_conflict(overlays, losers):
    assert problems(*overlays) == dict.fromkeys(losers, CONFLICT)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"price": "5.00", "priceAdjustment": "+10%"}, "spec.price and"),
        ({"price": "-1"}, "spec.price:"),
        ({"priceAdjustment": "10%"}, "spec.priceAdjustment"),
        ({"priceAdjustment": "-101%"}, "spec.priceAdjustment"),
        ({"price": "1", "capacity": {"memory": "1Gi"}}, "spec.capacity: memory"),
        ({"capacity": {FUSE: -1}}, f"spec.capacity: {FUSE}"),
        ({"capacity": {"not a name": 1}}, "spec.capacity"),
        ({"price": "1", "requirements": [expression(names.HOSTNAME, "Exists")]}, "spec.requirements[0]"),
        ({"price": "1", "requirements": [expression("a", "NotIn")]}, "spec.requirements[0]"),
    ],
)
def test_an_invalid_overlay_names_its_field_and_changes_nothing(spec, field):
    [problem] = problems(overlay(**spec)).values()
    assert problem.reason == "RuntimeValidation"
    assert field in problem.message
    assert offered([overlay(**spec)]) == instance_type(PLAN)


def test_the_examples_flat_fee_buys_fewer_and_larger_nodes():
    pods, overlays = replicas("web", 24, "900m"), [NodeOverlay.model_validate(each) for each in example("overlays")]
    dearer = [overlay(priceAdjustment="+1")]
    plain, fee, large = (plan_provisioning(seen(each, pods), OPTIONS) for each in ([], overlays, dearer))
    assert len(plain.launches) >= len(fee.launches) > len(large.launches) == 1
    assert plans(plan_provisioning(seen(overlays, fuse_pod()), OPTIONS)) == ["g6-dedicated-2"]


@pytest.mark.parametrize("count", [3, 60])
def test_prices_of_nothing_and_beyond_reason_still_give_a_sound_plan(count):
    pods = [pod(f"p{number}", f"{300 + 17 * number}m", GIB) for number in range(count)]
    free = plan_provisioning(seen([overlay(price="0")], pods), OPTIONS)
    assert (free.unschedulable, len(free.launches)) == ((), 1)

    shunned = [overlay("a", PLAN, price="9" * 40)]
    others = pool(requirements=[expression(names.INSTANCE_TYPE, "NotIn", PLAN)])
    result, without = (plan_provisioning(each, OPTIONS) for each in (seen(shunned, pods), seen([], others, pods)))
    assert result.hourly_price == pytest.approx(without.hourly_price, rel=0.05)


def test_a_claim_says_which_kinds_of_overlay_it_was_planned_with():
    def marks(**spec):
        before = seen([overlay(**spec)], pod())
        [launch] = plan_provisioning(before, OPTIONS).launches
        return {key for key in claim_manifest(launch, "new", before)["metadata"]["annotations"] if "overlay" in key}

    assert marks(price="0") == {names.PRICE_OVERLAY_APPLIED}
    assert marks(capacity={FUSE: 1}) == {names.CAPACITY_OVERLAY_APPLIED}
    assert marks() == set()


@pytest.mark.parametrize(
    ("overlays", "bought"),
    [
        ([], []),
        ([overlay("a", "g6-standard-2", priceAdjustment="+0.1")], ["g6-dedicated-2"]),
        ([overlay("a", "g6-dedicated-2", priceAdjustment="-50%")], ["g6-dedicated-2"]),
        ([overlay(priceAdjustment="-50%")], []),
        ([overlay(price="0")], []),
    ],
)
def test_consolidation_prices_both_sides_with_overlays_and_none_is_drift(overlays, bought):
    running = opened(claim("old", "g6-standard-2"))
    before = seen(overlays, running, replicas("web", 1, "1500m", node="old"))
    assert plans(preview(before, State(), OPTIONS).result) == bought
    assert drift_of(running[0], before) is None


def test_a_resource_that_nodes_never_advertise_stops_only_the_pods_that_need_it():
    before = cluster(fuse_pod(), pod(), overlays=[overlay(capacity={FUSE: 1})], gates=ON)
    streak = Streak(failed=("a", "b", "c"), open_until=NOW + timedelta(hours=1))
    health = State().health_of(before.node_pools[0], before).with_initializations(FUSE, streak)

    result = plan_provisioning(prepared(before, State().with_health("default", health)), OPTIONS)

    assert (list(refused(result)), len(result.launches)) == (["fuse"], 1)
    assert refused(plan_provisioning(prepared(before, State()), OPTIONS)) == {}


def test_a_decision_tells_the_bill_from_overlay_prices():
    old = Member(claim="a", node_pool="p", plan="x", hourly_price=0.036, overlay_price=0.136)
    new = Member(claim="b", node_pool="p", plan="y", hourly_price=0.054)
    decision = Decision(id="d", reason="Underutilized", decided_at=NOW, candidates=(old,), replacements=(new,))
    assert decision.summary.endswith("adds $0.018/hour (at overlay prices: saves $0.082/hour)")


def test_tenon_plan_chooses_by_overlay_prices_and_reports_the_bill():
    cheap = overlay("b", "g6-dedicated-2", price="0.001").spec.to_wire()
    bodies = workload(), obj("NodeOverlay", "b", spec=cheap), obj("NodeOverlay", "a", spec=cheap)

    plan = planned(*bodies, FEATURE_GATES="NodeOverlays=true")

    [launch] = plan["launch"]
    assert (launch["instanceType"], launch["overlayHourlyPrice"]) == ("g6-dedicated-2", 0.001)
    assert launch["hourlyPrice"] == plan["totalHourlyPrice"]["after"] == 0.054
    assert "NodeOverlay a is not used: conflict with another overlay, b." in plan["notes"]
    assert any("not used without" in note for note in planned(*bodies)["notes"])


@pytest.mark.parametrize(
    ("spec", "chosen"),
    [
        ({"price": "0.70"}, "m"),
        ({"priceAdjustment": "+0.16"}, "m"),
        ({"priceAdjustment": "+30%"}, "m"),
        ({"price": "0.66"}, "s"),
        ({"priceAdjustment": "+0.14"}, "s"),
    ],
)
def test_plans_without_a_monthly_cap_keep_the_order_of_their_overlaid_hourly_prices(spec, chosen):
    small, medium = "g2-gpu-rtx4000a1-s", "g2-gpu-rtx4000a1-m"
    types = seen([overlay("a", small, **spec)]).catalog.instance_types(node_class(), "default")

    assert next(each.name for each in types if each.name in (small, medium)) == f"g2-gpu-rtx4000a1-{chosen}"
