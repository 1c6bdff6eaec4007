"""Which pool, plan and labels a pod gets."""

import pytest

from domain.apis import names
from domain.cloudprovider.instance_types import Catalog
from domain.state.options import parse_scheduler_config
from tests.domain.scheduling.builders import node_affinity, placed, plan, plans, pods_by_label, pods_per_node, refused
from tests.support.objects import CATALOG, container, expression, node, node_class, pod, pool, replicas, taint

DEDICATED = expression(names.INSTANCE_CLASS, "In", "dedicated")
NOWHERE = expression(names.INSTANCE_CLASS, "In", "quantum")


def wanting(*required, preferred=(), **more):
    return pod(affinity=node_affinity(*required, preferred=preferred), **more)


@pytest.mark.parametrize(
    ("clause", "nodes"), [(["NotIn", "a"], 1), (["DoesNotExist"], 1), (["In", "a"], 0), (["Exists"], 0)]
)
def test_a_label_that_no_pool_defines_can_only_be_avoided(clause, nodes):
    assert len(plan(wanting([expression("team", *clause)])).launches) == nodes


def test_pods_that_ask_for_different_values_of_an_open_label_get_a_node_each():
    pods = [pod(team, nodeSelector={"team": team}) for team in ("red", "blue")]

    result = plan(pool(requirements=[expression("team", "Exists")]), pods, pod("anyone"))

    assert sorted(launch.custom_labels["team"] for launch in result.launches) == ["blue", "red"]


def test_many_open_labels_do_not_multiply_the_work():
    keys = [f"label-{number}" for number in range(12)]
    pods = [pod(key, nodeSelector={key: "yes"}) for key in keys]

    assert refused(plan(pool(requirements=[expression(key, "Exists") for key in keys]), pods)) == {}


def test_required_terms_are_tried_in_order_and_the_last_is_never_dropped():
    assert plans(plan(wanting([NOWHERE], [DEDICATED], [expression(names.OS, "Exists")]))) == ["g6-dedicated-2"]
    assert refused(plan(wanting([NOWHERE]))) == {
        "web-0": f"needs {names.INSTANCE_CLASS}=quantum, which no node of NodePool default would have"
    }


@pytest.mark.parametrize("preferred", [[NOWHERE], [DEDICATED, expression(names.INSTANCE_CLASS, "NotIn", "dedicated")]])
def test_a_preference_that_cannot_hold_is_dropped(preferred):
    assert plans(plan(wanting([DEDICATED], [NOWHERE], preferred=[preferred]))) == ["g6-dedicated-2"]


def test_a_preference_beats_weight_and_free_room_unless_preferences_are_ignored():
    objects = [
        pool("heavy", plans=["g6-standard-2"], weight=9),
        pool("light"),
        node(),
        wanting(preferred=[[DEDICATED]]),
    ]

    assert plans(plan(objects)) == ["g6-dedicated-2"]
    assert placed(plan(objects, options={"preference_policy": "Ignore"})) == {"lke-1": ["web-0"]}


def test_a_soft_taint_is_tolerated_last():
    soft = pool("soft", taints=[taint("soft", "PreferNoSchedule")], weight=9)
    plain = pool("plain", plans=["g6-standard-2"])

    assert pods_by_label(plan(soft, plain, wanting(preferred=[[DEDICATED]])), names.NODE_POOL) == {"plain": 1}
    assert pods_by_label(plan(soft, plain, pod(cpu="3")), names.NODE_POOL) == {"soft": 1}


def test_weight_comes_before_price_and_the_lighter_pool_takes_what_passes_the_limit():
    heavy = pool("heavy", requirements=[DEDICATED], weight=9, limits={"cpu": "4"})

    result = plan(heavy, pool("light"), replicas("web", 5, "1900m"))

    assert pods_by_label(result, names.NODE_POOL) == {"heavy": 2, "light": 3}


def test_pools_of_one_weight_compete_on_price():
    result = plan(pool("a"), pool("z", requirements=[DEDICATED]), pod())

    assert pods_by_label(result, names.NODE_POOL) == {"a": 1}


def test_a_sold_out_instance_type_is_passed_over():
    catalog = Catalog(CATALOG.linode_types, unavailable=frozenset({("heavy", "g6-standard-4")}))
    heavy, light = pool("heavy", plans=["g6-standard-4"], weight=9), pool("light", plans=["g6-standard-6"])

    assert plans(plan(heavy, light, replicas("web", 3, "3500m"), catalog=catalog)) == ["g6-standard-6"] * 3
    assert "unavailable for now" in refused(plan(heavy, pod(), catalog=catalog))["web-0"]


def flexible(name, count, **spec):
    among = expression(names.INSTANCE_TYPE, "In", "g6-standard-2", "g6-standard-4", "g6-standard-6", minValues=count)
    return pool(name, requirements=[among], **spec)


def test_min_values_keeps_each_node_within_what_enough_instance_types_could_hold():
    assert max(pods_per_node(plan(flexible("default", 2), replicas("web", 12, "1")))) == 4
    assert "minValues" in refused(plan(flexible("default", 2), pod(cpu="5")))["web-0"]


def test_best_effort_lowers_min_values_in_the_heaviest_pool_before_trying_a_lighter_one():
    objects = [flexible("heavy", 3, weight=9), pool("light"), pod(cpu="3")]

    [strict] = plan(objects).launches
    [relaxed] = plan(objects, options={"min_values_policy": "BestEffort"}).launches

    assert (strict.pool.name, strict.min_values_relaxed) == ("light", False)
    assert (relaxed.pool.name, relaxed.min_values_relaxed) == ("heavy", True)


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (
            [pool(plans=["g6-standard-32"]), pod(cpu="96")],
            "needs 96 CPUs; the largest instance type of NodePool default has 32",
        ),
        ([pool(plans=["g6-standard-1"]), pod(memory="1850Mi")], "has 1794Mi left for pods"),
        (
            [pod(containers=[container(requests={"example.com/fpga": 1})])],
            "no instance type of NodePool default has any",
        ),
        ([pool(plans=["g7-highmem-1", "g6-standard-4"]), pod("web-0", "3", "12Gi")], "has all of that at once"),
        ([pool(taints=[taint("gpu", value="yes")]), pod()], "does not tolerate the taint gpu=yes:NoSchedule"),
        ([pool(limits={"cpu": "2"}), pod(cpu="3")], "NodePool default's limit on cpu, 2"),
        ([node_class("other"), pod()], "LinodeNodeClass default does not exist"),
        ([pool(requirements=[NOWHERE]), pod()], "no instance type meets the requirements of NodePool default"),
        ([pod(nodeSelector={names.HOSTNAME: "gone"})], "restricted label kubernetes.io/hostname"),
        ([wanting([expression("size", "Gt", "many")])], "its node affinity is not valid"),
        ([pod(resourceClaims=[{"name": "gpu"}])], "IGNORE_DRA_REQUESTS"),
    ],
)
def test_a_refusal_names_what_stopped_the_pod(objects, reason):
    result = plan(objects)

    assert result.launches == ()
    assert reason in refused(result)["web-0"]


def test_a_broken_pool_and_an_impossible_pod_stop_nobody_else():
    broken = pool("broken", requirements=[expression(names.HOSTNAME, "Exists")], weight=9)

    result = plan(broken, pool("empty", requirements=[NOWHERE]), pool(), pod("huge", "9e18"), pod())

    assert (pods_per_node(result), list(refused(result)), result.pools_without_instance_types) == (
        [1],
        ["huge"],
        ("empty",),
    )


def test_a_pod_that_shuns_node_pools_is_passed_over_in_silence():
    result = plan(wanting([expression(names.NODE_POOL, "DoesNotExist")]))

    assert (result.launches, result.unschedulable) == ((), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "neither YAML nor JSON"),
        ("[1]", "must be a mapping"),
        ("podTopologySpred: {}", "podTopologySpred"),
        ("podTopologySpread: {defaultConstraints: [{maxSkew: 1}]}", "defaultConstraints.0.topologyKey"),
        ("podTopologySpread: {defaultConstraints: [{topologyKey: a, labelSelector: {}}]}", "labelSelector"),
    ],
)
def test_a_bad_scheduler_config_names_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        parse_scheduler_config(text)


def test_a_label_that_a_pool_only_restricts_is_left_off_for_a_pod_that_shuns_it():
    restricted = pool(requirements=[expression("team", "NotIn", "red")])

    [launch] = plan(restricted, wanting([expression("team", "DoesNotExist")])).launches

    assert launch.custom_labels == {}
