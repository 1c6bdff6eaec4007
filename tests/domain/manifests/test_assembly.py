import dataclasses
from collections.abc import Sequence
from typing import get_origin

import pytest

from domain.cloudprovider.capacity import LINODE_CSI_DRIVER
from domain.manifests.assembly import region_of
from domain.state.cluster import Cluster
from tests.charts.crd_cases import manifest
from tests.domain.manifests.manifest_builders import assembled, inventory_of, node, obj, pod_spec, running_pod, workload
from tests.support.manifests import example


def noted(assembly, words):
    return any(words in note for note in assembly.notes)


def test_every_kind_that_a_cluster_holds_can_come_from_a_file():
    cluster = assembled(
        *(manifest(kind) for kind in ("NodePool", "NodeClaim", "LinodeNodeClass", "NodeOverlay")),
        *(
            obj(kind, "a")
            for kind in ("VerticalPodAutoscaler", "DeviceClass", "ResourceClaim", "ResourceClaimTemplate")
        ),
        obj("ResourceSlice", "a", spec={"driver": "d", "pool": {"name": "p"}}),
        workload(),
        *(obj(kind, "a") for kind in ("PodDisruptionBudget", "LimitRange", "RuntimeClass", "CSINode", "Service")),
        obj("PersistentVolumeClaim", "a"),
        workload("DaemonSet"),
        *example("headroom"),
        obj("PodTemplate", "a", template={"spec": pod_spec()}),
        running_pod("a"),
        node(),
    ).cluster

    lists = [each.name for each in dataclasses.fields(Cluster) if get_origin(each.type) is Sequence]
    assert "pods" in lists
    assert [name for name in lists if not getattr(cluster, name)] == ["pauses"], "only the state holds those"


def test_without_a_pool_one_is_assumed_and_uses_the_class_that_was_given():
    assembly = assembled(manifest("LinodeNodeClass", name="mine"))

    assert [(pool.name, pool.class_name) for pool in assembly.cluster.node_pools] == [("default", "mine")]
    assert noted(assembly, "no NodePool")


def test_a_class_is_assumed_only_when_the_input_has_none():
    alone, misnamed = assembled(manifest("NodePool")), assembled(manifest("NodePool"), manifest("LinodeNodeClass"))

    assert alone.cluster.node_class("default")
    assert noted(alone, "no LinodeNodeClass")
    assert not misnamed.cluster.node_class("default")


def test_a_pool_of_another_provider_is_left_out_and_not_replaced():
    assembly = assembled(manifest("NodePool", {"template.spec.nodeClassRef.group": "karpenter.k8s.aws"}))

    assert assembly.cluster.node_pools == []
    assert noted(assembly, "NodePool case is left out")


def test_namespaces_carry_their_name_as_a_label():
    cluster = assembled(workload(), obj("Namespace", "shop", {"labels": {"team": "a"}})).cluster

    assert [dict(each.labels) for each in cluster.namespaces] == [
        {"kubernetes.io/metadata.name": "default"},
        {"kubernetes.io/metadata.name": "shop", "team": "a"},
    ]


def test_gaps_in_the_input_are_noted():
    assembly = assembled(running_pod("lost"), workload(pod=pod_spec(runtimeClassName="kata")))

    assert noted(assembly, "such as default/lost")
    assert noted(assembly, "RuntimeClass kata")
    assert noted(assembly, "no DaemonSets")


def test_the_region_is_that_of_the_nodes_when_they_agree():
    assert region_of(inventory_of(node(region="br-gru"))) == "br-gru"
    assert region_of(inventory_of(node(region="br-gru"), node("b", region="id-cgk"))) is None


def database(**claim):
    return workload(
        "StatefulSet", "db", replicas=2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}]
    )


def test_each_replica_of_a_stateful_set_gets_its_own_volume_of_lkes_default_class():
    assembly = assembled(database())

    cluster = assembly.cluster
    assert [pod.pvc_names for pod in cluster.pods] == [["data-db-0"], ["data-db-1"]]
    drivers = {volume.name: volume.spec.csi.driver for volume in cluster.volumes}
    assert [drivers.pop(claim.spec.volume_name) for claim in cluster.pvcs] == [LINODE_CSI_DRIVER] * 2
    assert noted(assembly, "linode-block-storage-retain")


def test_an_ephemeral_volume_gets_a_claim():
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}

    cluster = assembled(workload(pod=pod_spec(volumes=[volume]))).cluster

    assert [claim.name for claim in cluster.pvcs] == ["web-0-scratch"]


def test_the_inputs_default_class_wins_and_its_topology_goes_onto_the_volume():
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    topology = [{"matchLabelExpressions": [{"key": "rack", "values": ["a"]}]}]

    cluster = assembled(
        database(), obj("StorageClass", "mine", default, provisioner="x", allowedTopologies=topology)
    ).cluster

    spec = cluster.volumes[0].spec
    assert spec.csi.driver == "x"
    assert spec.node_affinity.required.node_selector_terms[0].match_expressions[0].key == "rack"


@pytest.mark.parametrize(
    "bodies",
    [
        [database(storageClassName="unknown")],
        [database(storageClassName="")],
        [
            database(storageClassName="late"),
            obj("StorageClass", "late", provisioner="x", volumeBindingMode="WaitForFirstConsumer"),
        ],
        [obj("PersistentVolumeClaim", "stuck", status={"phase": "Pending"})],
    ],
)
def test_a_claim_that_would_not_be_bound_at_once_stays_unbound(bodies):
    assert {claim.spec.volume_name for claim in assembled(*bodies).cluster.pvcs} == {""}


def test_a_volume_made_by_hand_is_bound_to_one_claim():
    volume = obj("PersistentVolume", "nfs", spec={"storageClassName": "manual"})

    cluster = assembled(database(storageClassName="manual"), volume).cluster

    assert [claim.spec.volume_name for claim in cluster.pvcs] == ["nfs", ""]


def test_a_claim_in_a_dump_wins_over_the_template_and_its_volume_is_assumed():
    dumped = obj("PersistentVolumeClaim", "data-db-0", spec={"volumeName": "pv-1"}, status={"phase": "Bound"})

    assembly = assembled(database(), dumped)

    assert assembly.cluster.pvcs[0].spec.volume_name == "pv-1"
    assert "pv-1" in [volume.name for volume in assembly.cluster.volumes]
    assert noted(assembly, "no PersistentVolumes")
