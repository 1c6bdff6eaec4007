"""Volumes and host ports."""

import pytest

from domain.apis import names
from domain.apis.storage import CsiNode, StorageClass
from domain.scheduling.scheduler import Simulator
from domain.state.options import SchedulingOptions
from tests.domain.scheduling.builders import (
    BLOCK_STORAGE,
    DRIVER,
    mounts,
    placed,
    plan,
    plans,
    pods_by_label,
    pods_per_node,
    refused,
    volume,
    volume_claim,
)
from tests.support.objects import claim, cluster, container, expression, node, opened, pod, pool, replicas

SMALL = pool(plans=["g6-standard-2"])


def storage(*claims, volumes=(), classes=(BLOCK_STORAGE,)):
    return {"pvcs": claims, "volumes": volumes, "storage_classes": classes}


def test_a_new_node_takes_no_more_volumes_than_its_instance_type_can_attach():
    pods = [pod(f"db-{number}", volumes=mounts(f"data-{number}")) for number in range(14)]

    result = plan(SMALL, pods, **storage(*(volume_claim(f"data-{number}") for number in range(14))))

    assert pods_per_node(result) == [7, 7]


def test_a_shared_volume_takes_one_slot():
    assert pods_per_node(plan(SMALL, replicas("web", 14, volumes=mounts("site")), **storage(volume_claim("site")))) == [
        14
    ]


def test_a_node_takes_no_more_volumes_than_its_driver_reports():
    drivers = [{"name": DRIVER, "allocatable": {"count": 2}}]
    csi = CsiNode.model_validate({"metadata": {"name": "lke-1"}, "spec": {"drivers": drivers}})
    pods = [pod("a", node="lke-1", volumes=mounts("a")), pod("b", volumes=mounts("b")), pod("c", volumes=mounts("c"))]

    result = plan(node(), pods, csi_nodes=[csi], **storage(*map(volume_claim, "abc")))

    assert (placed(result), pods_per_node(result)) == ({"lke-1": ["b"]}, [1])


def test_a_bound_claim_needs_no_class():
    given = storage(volume_claim("data", volume="pv"), volumes=[volume("pv")], classes=())

    assert pods_per_node(plan(pod(volumes=mounts("data")), **given)) == [1]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (storage(), "default/data does not exist"),
        (storage(volume_claim("data"), classes=()), "names StorageClass block, which does not exist"),
        (storage(volume_claim("data", storage_class="")), "has no StorageClass"),
        (storage(volume_claim("data", volume="pv")), "PersistentVolume pv, which does not exist"),
        (storage(volume_claim("data"), classes=[StorageClass(metadata={"name": "block"})]), "is not bound yet"),
        (storage(volume_claim("data", accessModes=["ReadWriteOncePod"])), "pod default/holder has it"),
    ],
)
def test_nothing_is_bought_for_a_pod_whose_volume_cannot_be_mounted(given, reason):
    result = plan(pod(volumes=mounts("data")), pod("holder", node="elsewhere", volumes=mounts("data")), **given)

    assert result.launches == ()
    assert reason in refused(result)["web-0"]


def test_a_volume_decides_where_its_pod_goes():
    given = storage(volume_claim("data", volume="pv"), volumes=[volume("pv", expression("rack", "In", "b"))])
    racks = pool(requirements=[expression("rack", "In", "a", "b")])

    assert pods_by_label(plan(racks, pod(volumes=mounts("data")), **given), "rack") == {"b": 1}
    assert "has a volume that needs rack=b" in refused(plan(pod(volumes=mounts("data")), **given))["web-0"]


@pytest.mark.parametrize(("owner", "bought"), [(None, ["g6-standard-1"]), ("StatefulSet/db", [])])
def test_nothing_is_bought_for_a_pod_that_will_wait_for_its_local_volume(owner, bought):
    local = volume("pv", expression(names.HOSTNAME, "In", "old"), local={"path": "/disk"})
    given = storage(volume_claim("data", volume="pv"), volumes=[local])
    running = cluster(opened(claim("old")), pod(node="old", owner=owner, volumes=mounts("data")), **given)

    assert plans(Simulator(running, SchedulingOptions()).simulate(without=["old"])) == bought
    assert plans(plan(pod(volumes=mounts("data")), **given)) == []


@pytest.mark.parametrize(
    ("other", "nodes"), [({}, 2), ({"hostIP": "10.0.0.1"}, 2), ({"hostIP": "10.0.0.2"}, 1), ({"protocol": "UDP"}, 1)]
)
def test_host_ports_clash_on_one_protocol_and_address(other, nodes):
    ports = [{"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, **other}]

    assert len(plan([pod(f"p{at}", containers=[container(ports=[p])]) for at, p in enumerate(ports)]).launches) == nodes
