import pytest

from domain.apis import names
from domain.validation.node_pool import pool_problem
from tests.support.objects import cluster, expression, node_class, pool, taint


@pytest.mark.parametrize(
    ("invalid", "words"),
    [
        (pool(labels={"karpenter.sh/mine": "a"}), "labels: karpenter.sh/mine is restricted"),
        (pool(labels={"team": "a b"}), "'a b' is not a valid value"),
        (pool(requirements=[expression(names.HOSTNAME, "Exists")]), "kubernetes.io/hostname is restricted"),
        (pool(requirements=[expression(names.NODE_POOL, "Exists")]), "karpenter.sh/nodepool is restricted"),
        (pool(requirements=[expression(names.INSTANCE_CPU, "Gt", "two")]), "one whole number"),
        (pool(requirements=[expression(names.CAPACITY_TYPE, "In", "cheap")]), "capacity-type needs 1 of"),
        (pool(taints=[taint("a", value="x")], template={"startupTaints": [taint("a")]}), "a:NoSchedule appears 2"),
        (pool("p" * 29), "28 characters"),
    ],
)
def test_an_invalid_pool_names_its_field(invalid, words):
    problem = pool_problem(invalid, cluster(invalid))
    assert (problem.reason, words in problem.message) == ("NodePoolValidationFailed", True), problem


def test_kubernetes_io_labels_and_unknown_capacity_types_beside_a_known_one_are_allowed():
    valid = pool(
        "p" * 28,
        labels={"node-role.kubernetes.io/worker": "", "notkarpenter.sh/a": "b"},
        requirements=[expression(names.CAPACITY_TYPE, "In", "on-demand", "cheap")],
    )
    assert pool_problem(valid, cluster(valid)) is None


@pytest.mark.parametrize(
    ("invalid", "reason", "words"),
    [
        (node_class(image="linode/debian12", swap_size=0), "UnsupportedInstanceFields", "image, swap_size"),
        (node_class(lkeK8sVersion="v1.33"), "LKEK8sVersionUnsupported", "Enterprise"),
        (node_class(tags=["ab"]), "TagValidationFailed", "3 to 50"),
        (node_class(tags=["Name=mine"]), "TagValidationFailed", "Name=mine"),
        (node_class("c" * 14), "TagValidationFailed", "13 characters"),
        (node_class(kubelet={"evictionHard": {"memory.available": "lots"}}), "KubeletValidationFailed", "'lots'"),
    ],
)
def test_an_invalid_class_stops_its_pools(invalid, reason, words):
    user = pool(template={"nodeClassRef": {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": invalid.name}})
    problem = pool_problem(user, cluster(user, invalid))
    assert (problem.reason, words in problem.message) == (reason, True), problem
