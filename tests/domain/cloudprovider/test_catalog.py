import pytest

from domain.apis import names
from domain.apis.core import Node
from domain.apis.quantity import GIB, MIB
from domain.cloudprovider.capacity import observe
from domain.cloudprovider.facts import LkeFacts
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import recorded_types
from domain.explain.unpriced import unpriced_note
from tests.support.objects import node_class

PLANS = recorded_types()


def standard_4(catalog=None, **kubelet):
    types = (catalog or Catalog(PLANS)).instance_types(node_class(kubelet=kubelet))
    return next(each for each in types if each.name == "g6-standard-4")


def registered(memory, allocatable, **capacity):
    labels = {names.INSTANCE_TYPE: "g6-standard-4", names.REGISTERED: "true"}
    status = {"capacity": {"memory": memory, **capacity}, "allocatable": {"memory": allocatable}}
    return Node.model_validate({"metadata": {"labels": labels}, "status": status})


def test_every_well_known_label_is_declared():
    gpu = next(plan for plan in PLANS if plan.id == "g1-gpu-rtx6000-2").labels_in("us-ord")
    assert gpu.keys() == names.INSTANCE_TYPE_LABELS
    assert (gpu[names.INSTANCE_GPU_NAME], gpu[names.INSTANCE_GPU_COUNT], gpu[names.INSTANCE_GENERATION]) == (
        "rtx6000",
        "2",
        "1",
    )
    assert names.INSTANCE_TYPE_LABELS - standard_4().labels.keys() == {names.INSTANCE_GPU_NAME}


def test_instance_types_that_lke_refuses_are_never_offered():
    offered = {each.name for each in Catalog(PLANS).instance_types(node_class())}
    assert {plan.id for plan in PLANS} - offered == {"g6-nanode-1", *(f"g1-gpu-rtx6000-{n}" for n in range(1, 5))}


def test_an_edge_plan_is_never_offered_but_keeps_its_price():
    edge = PLANS[2].model_copy(update={"id": "g6-dedicated-edge-2"})
    assert Catalog((edge,)).instance_types(node_class()) == []
    assert Catalog((edge,)).hourly_price(edge.id) == 0.036


def test_a_newer_plan_has_its_list_price_and_none_in_a_region_for_which_no_source_gave_one():
    newer = ("g7-dedicated-16-8", "g8-dedicated-16-4", "g1-accelerated-netint-vpu-t1u2-s")
    usual, dearer = Catalog(PLANS), Catalog(PLANS, "br-gru")
    assert [(usual.hourly_price(each), usual.monthly_price(each)) for each in newer] == [
        (0.2595, 173),
        (0.21, None),
        (0.73, 488),
    ]
    assert [dearer.hourly_price(each) for each in newer] == [None] * 3
    assert {each.name for each in dearer.instance_types(node_class())}.isdisjoint(newer)
    assert dearer.monthly_price("g6-standard-2") == 33.6


def test_the_note_on_unknown_prices_names_each_plan():
    nodes = {"a": "g6-standard-2", "b": "g9-future-1", "c": "g9-future-2", "d": "g9-future-1"}
    assert unpriced_note(nodes, Catalog(PLANS)).endswith(
        "3, such as b. Unknown instance types: g9-future-1, g9-future-2."
    )
    assert unpriced_note({"a": "g6-standard-2"}, Catalog(PLANS)) is None


def test_regional_prices_are_honoured():
    assert [standard_4(Catalog(PLANS, region)).hourly_price for region in ("us-ord", "br-gru")] == [0.072, 0.101]


def test_a_standard_node_reserves_only_its_eviction_thresholds():
    assert standard_4().allocatable == {
        "cpu": 4000,
        "memory": (8192 - 615 - 100) * MIB,
        "ephemeral-storage": 136 * GIB,
        "pods": 110,
    }


@pytest.mark.parametrize(
    ("kubelet", "resource", "left"),
    [
        ({"kubeReserved": {"cpu": "200m", "pid": "9"}, "systemReserved": {"cpu": "100m"}}, "cpu", 3700),
        ({"evictionSoft": {"memory.available": "1Gi"}}, "memory", (7577 - 1024) * MIB),
        ({"evictionHard": {"memory.available": "100%"}}, "memory", 7577 * MIB),
        ({"evictionHard": {"memory.available": "1Gi"}}, "ephemeral-storage", 160 * GIB),
        ({"evictionHard": {"nodefs.available": "5%"}}, "ephemeral-storage", 152 * GIB),
        ({"evictionSoft": {"nodefs.available": "25%"}}, "ephemeral-storage", 120 * GIB),
        ({"maxPods": 50, "podsPerCore": 10}, "pods", 40),
    ],
)
def test_kubelet_settings_change_what_is_left(kubelet, resource, left):
    assert standard_4(**kubelet).allocatable[resource] == left


def test_the_first_real_node_replaces_the_prediction_and_later_ones_only_lower_it():
    def memory(*nodes):
        return standard_4(Catalog(PLANS, observed=observe({}, nodes))).allocatable["memory"] // MIB

    roomy, tight = registered("7900Mi", "7800Mi"), registered("7900Mi", "7000Mi")
    assert (memory(roomy), memory(tight, roomy), memory(roomy, registered("0", "0"))) == (7800, 7000, 7800)
    assert memory(registered("7900Mi", "3000Mi", **{"hugepages-2Mi": "4Gi"})) == 7800


def test_on_enterprise_the_go_providers_reservations_hold_until_a_real_node_is_seen():
    def room(plan, kubelet=None, **more):
        types = Catalog(PLANS, lke=LkeFacts(enterprise=True), **more).instance_types(node_class(kubelet=kubelet))
        left = next(each for each in types if each.name == plan).allocatable
        return left["cpu"], left["memory"] // MIB

    assert room("g6-standard-6") == (5915, 13590)
    assert room("g6-standard-6", {"kubeReserved": {"cpu": "1"}}) == (5000, 13590)
    assert room("g6-standard-4", observed=observe({}, [registered("7900Mi", "7500Mi")]))[1] == 7500
