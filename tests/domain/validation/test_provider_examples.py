"""The worked examples of the Go provider's configuration guide."""

import pytest

from domain.apis import names
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions
from domain.validation.node_class import class_problem
from tests.support.objects import CATALOG, cluster, expression, node_class, pod, pool


def bought(*objects):
    return plan_provisioning(cluster(*objects), SchedulingOptions()).launches


def test_the_lke_class_is_valid_and_the_instance_class_is_refused_with_its_fields():
    instance_class = node_class(
        tags=["custom-workload"],
        firewallID=12345,
        image="linode/ubuntu22.04",
        authorizedUsers=["my-user"],
        backupsEnabled=True,
        swapSize=512,
        diskEncryption="enabled",
    )
    problem = class_problem(instance_class, cluster())
    assert problem.reason == "UnsupportedInstanceFields"
    assert problem.message.endswith("authorizedUsers, backupsEnabled, diskEncryption, firewallID, image, swapSize")
    assert class_problem(node_class(tags=["karpenter-node", "env:production"]), cluster()) is None


@pytest.mark.parametrize(
    "field", ["authorizedKeys", "placementGroup", "osDisk", "dataDisks", "configuration", "vpcID", "ipv6Options"]
)
def test_every_other_instance_field_is_refused_too(field):
    assert field in class_problem(node_class(**{field: {"set": True}}), cluster()).message


@pytest.mark.parametrize(
    ("selector", "plan"),
    [
        ({names.REGION: CATALOG.region, names.CAPACITY_TYPE: "on-demand"}, "g6-standard-1"),
        ({names.LINODE_REGION: CATALOG.region, names.OS: "linux", names.ARCH: "amd64"}, "g6-standard-1"),
        ({names.INSTANCE_TYPE: "g6-dedicated-16"}, "g6-dedicated-16"),
        ({names.INSTANCE_GENERATION: "7"}, "g7-premium-2"),
        ({names.INSTANCE_CPU: "32"}, "g6-dedicated-32"),
        ({names.INSTANCE_MEMORY: "32768"}, "g6-standard-8"),
        ({names.INSTANCE_DISK: "655360"}, "g6-standard-8"),
        ({names.INSTANCE_TRANSFER: "16000"}, "g6-standard-8"),
        ({names.INSTANCE_NETWORK_OUT: "10000", names.INSTANCE_GPU_COUNT: "0"}, "g6-standard-20"),
        ({names.INSTANCE_CLASS: "dedicated", names.INSTANCE_ACCELERATORS: "0"}, "g6-dedicated-2"),
        ({names.REGION: "elsewhere"}, None),
        ({names.CAPACITY_TYPE: "spot"}, None),
        ({names.INSTANCE_CLASS: "nanode"}, None),
    ],
)
def test_each_well_known_label_selects_the_cheapest_instance_type_that_has_it(selector, plan):
    on_demand = pool(requirements=[expression(names.CAPACITY_TYPE, "In", "on-demand")])
    launches = bought(on_demand, pod(nodeSelector=selector))
    assert [each.instance_type.name for each in launches] == ([plan] if plan else [])


def test_a_user_defined_label_needs_the_pool_to_declare_it():
    asking = pod(nodeSelector={"user.defined.label/type": "fast"})
    [launch] = bought(pool(requirements=[expression("user.defined.label/type", "Exists")]), asking)
    assert launch.custom_labels == {"user.defined.label/type": "fast"}
    assert bought(asking) == ()
