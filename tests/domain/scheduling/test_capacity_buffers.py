"""CapacityBuffers: their size, the nodes bought and kept for them, and their price."""

import random
from dataclasses import replace

import pytest

from domain.apis.autoscaling import CapacityBuffer, ScalableDeployment, StoredPodTemplate
from domain.explain.capacity_buffers import buffer_reports
from domain.explain.dry_run import dry_run
from domain.explain.preview import preview
from domain.explain.why_kept import why_kept
from domain.scheduling.capacity_buffers import sized_buffers
from domain.scheduling.scheduler import plan_provisioning
from domain.state import gates
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, TERMINATING, decided, machine, move, pool, reviewed
from tests.domain.disruption.test_hourly_billing import aged, hourly
from tests.support.objects import cluster, container, opened, pod, replicas, with_launches

WEB = {"kind": "Deployment", "name": "web"}


def template(cpu):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    return {"spec": {"containers": [container(cpu)], "volumes": volumes}}


def buffer(name="spare", **spec):
    return CapacityBuffer.model_validate({"metadata": {"name": name}, "spec": spec})


def buffered(*objects, **spec):
    """With a Deployment `web` of 11 pods of 1.5 CPUs, which the buffer refers to unless it says otherwise."""
    web = {"metadata": {"name": "web"}, "spec": {"replicas": 11, "template": template("1500m")}}
    return cluster(
        *objects,
        gates=frozenset([gates.CAPACITY_BUFFER]),
        buffers=[buffer(**{"scalableRef": WEB, **spec})],
        scalables=[ScalableDeployment.model_validate(web)],
    )


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ({"replicas": 2}, 2),
        ({"replicas": 0}, 0),
        ({"replicas": 2, "percentage": 20}, 3),
        ({"replicas": 9, "limits": {"cpu": "4"}}, 2),
        ({"limits": {"cpu": "6", "example.com/fuse": 1}}, 4),
        ({}, "ResolutionFailed"),
        ({"replicas": 2**31 - 1}, "ResolutionFailed"),
        ({"replicas": 1, "provisioningStrategy": "standby"}, "ResolutionFailed"),
        ({"replicas": 1, "scalableRef": {**WEB, "kind": "Job"}}, "ResolutionFailed"),
        ({"replicas": 1, "scalableRef": {**WEB, "kind": "StatefulSet"}}, "ScalableRefNotFound"),
        ({"replicas": 1, "scalableRef": None, "podTemplateRef": {"name": "web"}}, "PodTemplateNotFound"),
    ],
)
def test_the_size(spec, outcome):
    [sized] = sized_buffers(buffered(**spec))

    assert (sized.problem.reason if sized.problem else len(sized.pods)) == outcome


def test_room_is_bought_once_with_its_price_and_only_with_the_gate():
    before = buffered(pool(), replicas=2)

    result = plan_provisioning(before, OPTIONS)

    [report] = buffer_reports(before, result)
    assert (result.hourly_price, report.hourly_price, report.coming) == (0.072, 0.072, 2)
    assert not any(each.pods for each in result.launches)
    assert dry_run(before, State(), OPTIONS).findings()[0][1]["bought_for"] == "a CapacityBuffer's room"
    assert not plan_provisioning(with_launches(before, result), OPTIONS).launches
    assert not plan_provisioning(replace(before, gates=frozenset()), OPTIONS).launches


def test_real_pods_take_the_room_and_the_money_first():
    before = buffered(pool(), machine("spare"), replicas("shop", 3, "1500m"), replicas=2)

    result = plan_provisioning(before, replace(OPTIONS, max_hourly_price=0.11))

    assert ([len(each.pods) for each in result.existing], result.unschedulable) == ([2], ())
    [report] = buffer_reports(before, result)
    assert report.conditions[1].reason == "RequiresNewCapacity"
    assert "2 without room: another node would exceed the cluster's spending cap" in report.summary


def test_a_buffer_leaves_the_money_that_a_pod_will_need_once_a_node_has_gone():
    capped, large = replace(OPTIONS, max_hourly_price=0.16), pod(cpu="5")
    leaving = buffered(pool(), large, machine("old", "g6-standard-2", meta=TERMINATING), replicas=2)

    result = plan_provisioning(leaving, capped)

    assert not result.launches
    assert "comes first" in buffer_reports(leaving, result)[0].summary
    assert plan_provisioning(buffered(pool(), large, replicas=2), capped).launches[0].pods == (large,)
    # A pod that can never be afforded does not stop the buffer for good.
    assert plan_provisioning(buffered(pool(), pod(cpu="7"), replicas=2), capped).launches[0].buffer_pods


def test_room_moves_to_a_cheaper_node_in_time_for_the_end_of_a_paid_hour():
    scenes = {age: buffered(hourly(), aged("a", age, "g6-standard-8"), replicas=2) for age in range(45, 60)}

    assert [age for age, scene in scenes.items() if move(scene)] == list(range(48, 55))


def test_an_empty_node_stays_only_while_its_room_is_needed():
    needed = buffered(pool(), machine("a"), replicas=2)

    assert move(needed) is None
    assert why_kept("a", needed, State(), OPTIONS) == "it keeps room for CapacityBuffer default/spare"
    assert move(buffered(pool(), machine("a"), machine("b"), replicas=2)) == ("Empty", ["b"], [])
    assert move(buffered(pool(), machine("a"), machine("b", cpu="100m"), replicas=2)) == ("Empty", ["a"], [])


def test_room_is_not_moved_to_a_node_that_was_bought_for_a_pending_pod():
    before = buffered(pool(), machine("a"), pod(cpu="5"), replicas=2)
    starting = with_launches(before, plan_provisioning(before, OPTIONS))
    claim, node = opened(starting.node_claims[-1])

    assert move(starting) is None
    assert move(replace(before, node_claims=[*before.node_claims, claim], nodes=[*before.nodes, node])) is None


def test_an_empty_node_is_spared_if_a_buffer_needs_it_since_the_decision():
    decision, during = decided(buffered(pool(), machine("a"), replicas=0))
    spare, with_another = decided(buffered(pool(), machine("a"), machine("b", cpu="100m"), replicas=2))

    assert reviewed(decision, during).keep == ("a",)
    assert reviewed(decision, replace(during, buffers=[buffer(scalableRef=WEB, replicas=2)])).keep == ()
    assert reviewed(spare, with_another).keep == ("a",)


def test_consolidation_keeps_the_room_and_nothing_is_bought_twice_meanwhile():
    before = buffered(pool(), machine("big", "g6-standard-8"), replicas=2)
    decision, during = decided(before, "launching")

    assert move(before) == ("Underutilized", ["big"], ["g6-standard-4"])
    assert reviewed(decision, during).keep == ("big",)
    assert not plan_provisioning(replace(during, node_claims=during.node_claims[:1]), OPTIONS).launches
    assert not plan_provisioning(during, OPTIONS).launches
    assert move(buffered(pool(), machine("a", cpu="1"), replicas=1)) is None


@pytest.mark.parametrize("seed", range(8))
def test_several_buffers_settle(seed):
    chance = random.Random(seed)
    shapes = [{"metadata": {"name": f"t{n}"}, "template": template(f"{chance.randint(2, 30)}00m")} for n in range(3)]
    before = replace(
        buffered(pool()),
        pod_templates=[StoredPodTemplate.model_validate(each) for each in shapes],
        buffers=[buffer(f"b{n}", podTemplateRef={"name": f"t{n}"}, replicas=chance.randint(1, 6)) for n in range(3)],
    )
    result = plan_provisioning(before, OPTIONS)
    claims, nodes = zip(*map(opened, with_launches(before, result).node_claims), strict=True)
    after = replace(before, node_claims=claims, nodes=nodes)

    again = plan_provisioning(after, OPTIONS)

    assert not again.launches
    assert {each.conditions[1].reason for each in buffer_reports(after, again)} == {"FitsExistingCapacity"}
    previewed = buffer_reports(before, preview(before, State(), OPTIONS).result)
    assert all(each.coming == len(each.sized.pods) for each in previewed)
