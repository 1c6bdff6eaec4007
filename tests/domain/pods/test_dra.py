"""Which pods get GPU plans, by request or by ResourceClaim."""

import random
from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.nodepool import NodeOverlay
from domain.cloudprovider.capacity import CLAIMED_GPUS, GPU, NVIDIA_DRIVER, gpu_model
from domain.cloudprovider.linode_types import LinodeType, Price
from domain.disruption.drift import drift_of
from domain.explain.preview import preview
from domain.nodeclaim.initialization import why_not_initialized
from domain.pods.dra.counting import with_devices
from domain.pods.dra.selectors import UnmodelledError, selects
from domain.scheduling.features import with_features
from domain.scheduling.scheduler import plan_provisioning
from domain.state import gates
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from sandbox.machines.objects import gpu_slice
from tests.domain.scheduling.builders import placed, plan, plans, refused
from tests.support.manifests import example, gpu_device_class
from tests.support.objects import (
    CATALOG,
    claim,
    cluster,
    container,
    daemon_set,
    node,
    opened,
    pod,
    pool,
    replicas,
    with_launches,
)
from tests.worker.cli.plan.test_command import planned

OPTIONS = SchedulingOptions()
ONE, TWO = "g2-gpu-rtx4000a1-s", "g2-gpu-rtx4000a2-s"
BLACKWELL = LinodeType(
    id="g3-gpu-rtxpro6000-blackwell-1",
    family="gpu",
    vcpus=16,
    memory=180224,
    disk=9999,
    gpus=1,
    price=Price(hourly=2.5),
)
OWN, SHARED = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}], [{"name": "gpu", "resourceClaimName": "shared"}]
ATTRIBUTES, MEMORY = "device.attributes['gpu.nvidia.com']", 'device.capacity["gpu.nvidia.com"].memory'


def asking(selector=None, **exactly):
    selectors = [{"cel": {"expression": selector}}] if selector else []
    return {
        "requests": [{"name": "gpu", "exactly": {"deviceClassName": NVIDIA_DRIVER, "selectors": selectors, **exactly}}]
    }


def resource_claim(name, node_name=None, device="gpu-0"):
    results = [{"driver": NVIDIA_DRIVER, "pool": node_name, "device": device}]
    status = {"allocation": {"devices": {"results": results}}} if node_name else {}
    return ResourceClaim.model_validate({"metadata": {"name": name}, "spec": {"devices": asking()}, "status": status})


def published(node_name, gpus, **pool):
    body = gpu_slice(node_name, "uid", gpus)
    body["spec"]["pool"] |= pool
    return ResourceSlice.model_validate(body)


def running(name, node_name):
    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}
    return pod(name, node=node_name, owner="ReplicaSet/ml", resourceClaims=OWN, status=status)


def written(*objects, devices=None, claims=(), slices=(), **more):
    template = {"metadata": {"name": "gpu"}, "spec": {"spec": {"devices": devices or asking()}}}
    return cluster(
        *objects,
        device_classes=[DeviceClass.model_validate(gpu_device_class())],
        resource_claim_templates=[ResourceClaimTemplate.model_validate(template)],
        resource_claims=claims,
        resource_slices=slices,
        **{"gates": frozenset({gates.DRA}), **more},
    )


def dra_plan(*objects, **more):
    return plan_provisioning(with_features(written(*objects, **more)), OPTIONS)


@pytest.mark.parametrize(("gpus", "bought"), [(1, ONE), (2, TWO), (3, "g2-gpu-rtx4000a4-s")])
def test_a_request_or_a_claim_gets_the_cheapest_instance_type_with_that_many_gpus(gpus, bought):
    assert plans(plan(pod(containers=[container(requests={GPU: gpus})]))) == [bought]
    assert plans(dra_plan(pod(resourceClaims=OWN), devices=asking(count=gpus))) == [bought]


@pytest.mark.parametrize("seed", range(6))
def test_no_gpu_instance_type_is_bought_when_a_cheaper_instance_type_serves(seed):
    dice = random.Random(seed)
    pods = [pod(f"p{n}", dice.randint(1, 12), f"{dice.randint(1, 40)}Gi") for n in range(dice.choice([1, 5, 40]))]
    without = replace(CATALOG, linode_types=tuple(each for each in CATALOG.linode_types if not each.gpus))
    result = plan(pods)
    assert (
        not any("gpu" in name for name in plans(result))
        or result.hourly_price < plan(pods, catalog=without).hourly_price
    )


def test_among_instance_types_that_an_overlay_prices_alike_the_lowest_bill_wins():
    flat = NodeOverlay.model_validate({"metadata": {"name": "flat"}, "spec": {"price": "1"}})
    assert plans(dra_plan(pod(), overlays=[flat], gates=frozenset({gates.NODE_OVERLAY}))) == ["g6-standard-1"]


@pytest.mark.parametrize(
    ("expression", "selected"),
    [
        (f"(device.driver == 'gpu.nvidia.com' &&\n ({ATTRIBUTES}['type'] != \"mig\"))", True),
        (f"{ATTRIBUTES}.productName in ['A100', 'NVIDIA RTX 4000 Ada Generation']", True),
        (f"{ATTRIBUTES}.architecture == 'AdaLovelace'", False),
        (f"{ATTRIBUTES}.cudaComputeCapability.isGreaterThan(semver('8.10.0'))", False),
        (f"{MEMORY}.compareTo(quantity('20475Mi')) >= 0", True),
        (f"({MEMORY}.isLessThan(quantity('16Gi')))", False),
        ("device.attributes['x.io'].speed == 'fast' && device.driver == 'x.io'", False),
        (f"{ATTRIBUTES}.uuid == 'GPU-1'", None),
        ("device.driver == 'x.io' && true || device.driver == 'gpu.nvidia.com'", None),
        ("!(device.driver == 'x.io')", None),
        (f"{MEMORY} == '20Gi'", None),
        (f"{MEMORY} != '20Gi'", None),
        (f"{ATTRIBUTES}['cudaComputeCapability'] != '8.9.0'", None),
        (f"{ATTRIBUTES}.type.isLessThan('mig')", None),
        (f"{MEMORY}.isLessThan(semver('1.0.0'))", None),
        (f"{ATTRIBUTES}.productName != 'it has 8 in all'", True),
        (f"has({ATTRIBUTES}.uuid) == false", None),
        (f"('uuid' in {ATTRIBUTES}) == false", None),
        ("device.driver", None),
        ("", None),
        ("device.driver == '\ud800'", None),
        pytest.param("[1, 2].all(x, " * 60 + "true" + ")" * 60, None, id="loops"),
        pytest.param("(" * 5000 + "true" + ")" * 5000, None, id="deep"),
        pytest.param("device" + ".a" * 5000, None, id="chain"),
        pytest.param("true && " * 100_000 + "true", None, id="long"),
        (f"{MEMORY}.compareTo(quantity('lots')) > 0", None),
    ],
)
def test_simple_selectors_are_judged_and_the_rest_are_not_guessed(expression, selected, caplog):
    ada = gpu_model(next(each for each in CATALOG.linode_types if each.id == ONE))
    if selected is None:
        with pytest.raises(UnmodelledError):
            selects(expression, ada)
    else:
        assert selects(expression, ada) == selected
    assert caplog.records == []


def test_a_selector_drops_the_instance_types_whose_gpus_fail_it():
    large, catalog = (
        asking(f"{MEMORY}.isGreaterThan(quantity('40Gi'))"),
        replace(CATALOG, linode_types=(*CATALOG.linode_types, BLACKWELL)),
    )
    objects = node("ada", ONE), pod(resourceClaims=OWN)
    assert plans(dra_plan(*objects, devices=large, slices=[published("ada", 1)], catalog=catalog)) == [BLACKWELL.id]


@pytest.mark.parametrize(
    ("devices", "reason"),
    [
        (asking(count=8), f"needs 8 of {CLAIMED_GPUS}; the largest instance type of NodePool default has 4"),
        (asking(deviceClassName="other"), "DeviceClass other, which does not exist"),
        (asking(f"{ATTRIBUTES}.type == 'mig'"), "not a whole GPU of any instance type"),
        (asking(f"{ATTRIBUTES}.uuid == 'GPU-1'"), "gpu.nvidia.com/uuid, which is not known"),
        (asking("device.attributes['x.io']['speed'] == 'fast'"), "x.io/speed, which is not known"),
        (asking(allocationMode="All"), "allocationMode All"),
        (asking(adminAccess=True), "adminAccess"),
        (asking(capacity={"requests": {"memory": "1Gi"}}), "capacity"),
        ({**asking(), "constraints": [{"matchAttribute": "x.io/numa"}]}, "constraints"),
        ({"requests": [{"name": "gpu", "firstAvailable": []}]}, "firstAvailable"),
    ],
)
def test_a_claim_that_cannot_be_met_or_modelled_is_refused_with_its_reason(devices, reason):
    result = dra_plan(pod(resourceClaims=OWN), devices=devices)
    assert reason in refused(result)["web-0"]
    assert result.launches == ()


def test_a_shared_claim_is_bought_for_once_and_not_at_all_once_it_is_allocated():
    pods = replicas("ml", 2, resourceClaims=SHARED)
    result = dra_plan(pods, claims=[resource_claim("shared")])
    assert (plans(result), list(refused(result))) == ([ONE], ["ml-1"])
    assert "allocated already" in refused(dra_plan(pods, claims=[resource_claim("shared", "lke-1")]))["ml-0"]
    assert "ResourceClaim shared does not exist" in refused(dra_plan(pods))["ml-0"]


def test_only_an_existing_nodes_published_and_free_gpus_are_counted_on():
    objects = node("gpu", "g2-gpu-rtx4000a4-s"), running("busy", "gpu"), replicas("ml", 4, resourceClaims=OWN)
    claims = [resource_claim("busy", "gpu"), resource_claim("nobodys", "gpu", "gpu-1")]
    seen = with_features(written(*objects, claims=claims, slices=[published("gpu", 4)]))

    assert len(placed(plan_provisioning(seen, OPTIONS))["gpu"]) == 2
    assert with_devices(seen) == seen
    assert placed(dra_plan(*objects, claims=claims)) == {}


def test_a_node_bought_for_claims_is_bought_once_and_waits_for_a_complete_pool():
    before = written(pod(resourceClaims=OWN))
    after = with_launches(before, plan_provisioning(with_features(before), OPTIONS))
    assert plan_provisioning(with_features(after), OPTIONS).launches == ()

    [bought], joined = after.node_claims, node("gpu", ONE, allocatable={GPU: 0})
    assert bought.annotations[names.REQUESTED_DRA_DRIVERS] == NVIDIA_DRIVER
    unfinished = [published("gpu", 1), published("gpu", 1, generation=2, resourceSliceCount=2)]
    for slices in ([], [published("other", 1)], unfinished, [published("gpu", 0)]):
        assert why_not_initialized(bought, joined, slices).reason == "DRADriverPoolsNotPublished"
    assert why_not_initialized(bought, joined, [published("gpu", 1)]) is None
    assert why_not_initialized(bought, joined, None) is None


def test_a_pools_gpu_limit_counts_nodes_that_only_publish_theirs():
    its_claim, its_node = opened(claim("gpu", ONE))
    capacity = {name: amount for name, amount in its_node.status.capacity.items() if name != GPU}
    its_node = its_node.model_copy(update={"status": its_node.status.model_copy(update={"capacity": capacity})})
    objects = pool(limits={GPU: 1}), its_claim, its_node, replicas("ml", 2, resourceClaims=OWN)
    assert f"limit on {GPU}" in refused(dra_plan(*objects, slices=[published("gpu", 1)]))["ml-1"]


def test_a_daemon_sets_claim_takes_a_gpu_of_each_new_node():
    assert plans(dra_plan(daemon_set(resourceClaims=OWN), pod(resourceClaims=OWN))) == [TWO]


def test_a_pod_moves_with_its_claim_only_while_dra_is_on_and_neither_is_drift():
    old = opened(claim("old", TWO))
    before = written(old, running("ml", "old"), claims=[resource_claim("ml", "old")], slices=[published("old", 2)])
    change = preview(with_features(before), State(), OPTIONS)
    assert (plans(change.result), change.removed) == ([ONE], {"old": "Underutilized"})
    assert preview(replace(before, gates=frozenset()), State(), OPTIONS).removed == {}
    assert drift_of(old[0], with_features(before)) is None


def test_tenon_plan_buys_for_the_examples_claims_only_when_asked_to():
    *others, inference = example("gpus")
    inference["spec"]["replicas"] = 2
    bodies = *others, inference, gpu_device_class()
    assert [each["instanceType"] for each in planned(*bodies, IGNORE_DRA_REQUESTS="false")["launch"]] == [ONE, ONE]
    assert "IGNORE_DRA_REQUESTS" in planned(*bodies)["unschedulable"][0]["reason"]


def test_a_daemon_set_that_wants_a_gpu_on_every_node_is_no_reason_to_buy_one():
    assert plans(dra_plan(daemon_set(resourceClaims=OWN), pod())) == ["g6-standard-1"]
    assert plans(dra_plan(daemon_set(resourceClaims=OWN), opened(claim()), pod())) == []
