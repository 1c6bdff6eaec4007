"""A class in instance mode: its validation, its plans, its drift and the request made of it."""

import random
import re
from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.meta import ObjectMeta
from domain.apis.quantity import GIB, MIB
from domain.cloudprovider.capacity import observe, shape_of, still_of_use
from domain.cloudprovider.facts import Finding, InstanceFacts, Subnet
from domain.cloudprovider.instance_request import instance_label, instance_request
from domain.cloudprovider.tags import Ownership
from domain.scheduling.scheduler import plan_provisioning
from domain.state.hashes import class_hash_annotations
from domain.state.options import SchedulingOptions, WorkerConfig
from domain.validation.node_class import class_problem
from tests.support.instances import EVERY_FIELD, PUBLIC_KEY, joining
from tests.support.objects import CATALOG, claim, cluster, container, node, node_class, pod, pool

IMAGE = Finding(status="available", size=3500, capabilities=("cloud-init",))
FOUND = {
    "cluster": Finding(),
    "region us-east": Finding(capabilities=("Metadata", "Disk Encryption")),
    "image linode/ubuntu22.04": IMAGE,
    "image linode/debian12": IMAGE,
    "firewall 12345": Finding(status="enabled"),
    "VPC 100": Finding(region="us-east", subnets=(Subnet(id=102, has_ipv6=True), Subnet(id=101))),
    "placement group 200": Finding(region="us-east"),
}
SEVEN_DISKS = {f"sd{letter}": {"size": "1Gi"} for letter in "bcdefgh"}


def catalog(found=None, **more):
    return replace(CATALOG, instances=InstanceFacts(findings={**FOUND, **(found or {})}), **more)


def problem(spec, found=None):
    return class_problem(node_class(**spec), cluster(catalog=catalog(found)))


def storage_by_plan(its_class, **more):
    return {each.name: each.capacity["ephemeral-storage"] for each in catalog(**more).instance_types(its_class)}


def test_every_field_is_valid_and_a_class_may_have_a_long_name():
    assert problem(EVERY_FIELD) is None
    assert problem({"name": "custom-instance", "firewallID": 0, "image": "", "dataDisks": SEVEN_DISKS}) is None


@pytest.mark.parametrize("field", ["preJoinCommands", "postJoinCommands", "subnetID"])
def test_lke_mode_refuses_the_fields_that_tenon_adds(field):
    assert field in class_problem(node_class(**{field: [1]}), cluster()).message


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"lkeK8sVersion": "v1.34"}, "UnsupportedLKEFields", "lkeK8sVersion"),
        ({"image": "../account"}, "ImageValidationFailed", "spec.image"),
        ({"authorizedUsers": ["a b"]}, "AuthorizedKeysValidationFailed", "authorizedUsers[0]"),
        ({"osDisk": {"size": 40}}, "DiskValidationFailed", "like 40Gi"),
        ({"osDisk": {"size": -1}}, "DiskValidationFailed", "like 40Gi"),
        ({"osDisk": {"size": "big"}}, "DiskValidationFailed", "not a quantity"),
        ({"osDisk": {"size": "6Gi"}}, "DiskValidationFailed", "smallest boot disk is 8Gi"),
        ({"osDisk": {"size": "8G"}}, "DiskValidationFailed", "7630 MiB"),
        ({"osDisk": {"size": "1Pi"}}, "DiskValidationFailed", "the largest instance type has"),
        ({"osDisk": {"filesystem": "raw"}}, "DiskValidationFailed", "only be ext4"),
        ({"osDisk": {"diskID": 5}}, "DiskValidationFailed", "diskID"),
        ({"osDisk": {"label": "x" * 49}}, "DiskValidationFailed", "48 characters"),
        ({"dataDisks": {"sdc": {"label": "x"}}}, "DiskValidationFailed", "sdc needs a size"),
        (
            {"dataDisks": {"sdc": {"size": "1Gi", "label": "sdd"}, "sdd": {"size": "1Gi"}}},
            "DiskValidationFailed",
            "own",
        ),
        ({"dataDisks": SEVEN_DISKS, "swap_size": 1}, "DiskValidationFailed", "no device for swap"),
        ({"swapSize": -1}, "DiskValidationFailed", "negative"),
        ({"ipv6Options": {"enableSLAAC": True}}, "VPCValidationFailed", "needs spec.vpcID"),
        ({"vpcID": 100, "ipv6Options": {"isPublicIPv6": True}}, "VPCValidationFailed", "needs enableSLAAC"),
        ({"vpcID": 100, "subnetID": 7}, "VPCValidationFailed", "has no subnet 7"),
        ({"vpcID": 100, "subnetID": 101, "ipv6Options": {"enableSLAAC": True}}, "VPCValidationFailed", "IPv6 range"),
        ({"kubelet": {"clusterDNS": ["$(x)"]}}, "KubeletValidationFailed", "not an IP address"),
        ({"postJoinCommands": ["x" * 16384]}, "UserDataValidationFailed", "bytes over"),
        ({"tags": ["tenon/cluster=x"]}, "TagValidationFailed", "sets itself"),
        ({"tags": ["Tenon/Claim=x"]}, "TagValidationFailed", "sets itself"),
        ({"firewallID": "mine"}, "InstanceValidationFailed", "spec.firewallID"),
        ({"firewallID": 7}, "ValidationPending", "firewall 7"),
    ],
)
def test_a_bad_field_is_named(spec, reason, words):
    assert problem(spec).reason == reason
    assert words in problem(spec).message


@pytest.mark.parametrize(
    "entry",
    [
        "/etc/passwd",
        "~/.ssh/id_rsa.pub",
        PUBLIC_KEY[:-8],
        f"{PUBLIC_KEY} one\n{PUBLIC_KEY} two",
        f'command="reboot" {PUBLIC_KEY}',
        "-----BEGIN OPENSSH PRIVATE KEY-----\nc2VjcmV0",
    ],
    ids=["path", "home", "cut short", "two lines", "options", "private"],
)
def test_an_entry_that_is_no_public_key_is_refused_and_not_repeated(entry):
    refusal = problem({"authorizedKeys": [PUBLIC_KEY, entry]})
    assert refusal.message == "spec.authorizedKeys[1] is not a public SSH key; give the one line of a .pub file"


@pytest.mark.parametrize(
    ("found", "reason", "words"),
    [
        ({"image linode/debian12": Finding(status="available")}, "ImageValidationFailed", "cloud-init"),
        (
            {"image linode/debian12": IMAGE.model_copy(update={"status": "creating"})},
            "ImageValidationFailed",
            "creating",
        ),
        ({"region us-east": Finding()}, "RegionValidationFailed", "does not offer Metadata"),
        ({"region us-east": Finding(capabilities=("Metadata",))}, "RegionValidationFailed", "Disk Encryption"),
        ({"firewall 12345": Finding(exists=False)}, "FirewallValidationFailed", "firewall 12345 does not exist"),
        ({"firewall 12345": Finding(refusal="no scope")}, "AuthorizationFailed", "no scope"),
        ({"VPC 100": Finding(region="us-ord")}, "VPCValidationFailed", "is in us-ord, not in us-east"),
        ({"placement group 200": Finding(region="us-ord")}, "PlacementGroupValidationFailed", "is in us-ord"),
        ({"cluster": Finding(refusal="no cluster-info")}, "ClusterNotJoinable", "no cluster-info"),
    ],
)
def test_what_a_class_names_must_exist_in_the_region(found, reason, words):
    assert problem(EVERY_FIELD, found).reason == reason
    assert words in problem(EVERY_FIELD, found).message


def test_nothing_is_pending_without_the_dry_run_or_for_a_command():
    unchecked = replace(CATALOG, instances=InstanceFacts(dry_run=False, findings={"cluster": Finding()}))
    worker_config = WorkerConfig.of(catalog(), SchedulingOptions(), frozenset()).catalog
    for each in (unchecked, worker_config):
        assert class_problem(node_class(firewallID=7), cluster(catalog=each)) is None


def test_a_pod_is_told_when_the_disks_leave_its_pool_no_instance_type():
    objects = node_class(osDisk={"size": "100Gi"}), pool(plans=["g6-standard-2"]), pod()
    [refusal] = plan_provisioning(cluster(*objects, catalog=catalog()), SchedulingOptions()).unschedulable
    assert "fits the disks of LinodeNodeClass default" in refusal.reason


def test_ephemeral_storage_follows_the_root_disk_and_disks_rule_small_instance_types_out():
    assert storage_by_plan(node_class())["g6-standard-1"] == 50 * GIB
    leftover = storage_by_plan(node_class(swapSize=512, dataDisks={"sdc": {"size": "45Gi"}}))
    assert ("g6-standard-1" in leftover, leftover["g6-standard-2"]) == (False, 35 * GIB - 512 * MIB)
    exact = node_class(osDisk={"size": "100Gi"}, dataDisks={"sdb": {"size": "60Gi"}})
    assert set(storage_by_plan(exact).values()) == {100 * GIB}

    def plan_for(its_class, storage="1Gi"):
        asking = pod(containers=[container(requests={"ephemeral-storage": storage})])
        launches = plan_provisioning(cluster(its_class, asking, catalog=catalog()), SchedulingOptions()).launches
        return [each.instance_type.name for each in launches]

    assert (plan_for(exact), plan_for(exact, "100Gi")) == (["g6-standard-4"], [])
    assert plan_for(node_class(osDisk={"size": "160Gi"}, swapSize=1)) == ["g6-standard-6"]


def test_what_one_classs_node_reports_says_nothing_of_another_class_or_of_lke():
    small, usual = node_class(osDisk={"size": "20Gi"}), node_class()
    seen = node(
        "a", "g6-standard-2", labels={names.REGISTERED: "true"}, meta={"annotations": {names.SHAPE: shape_of(small)}}
    )
    seen.status.capacity["ephemeral-storage"] = 19 * GIB
    observed = observe({}, [seen])
    assert storage_by_plan(small, observed=observed)["g6-standard-2"] == 19 * GIB
    assert storage_by_plan(usual, observed=observed)["g6-standard-2"] == 80 * GIB
    assert replace(CATALOG, observed=observed).instance_types(usual) == CATALOG.instance_types(usual)
    assert (still_of_use(observed, [small]), still_of_use(observed, [usual])) == (observed, {})


def test_the_order_of_commands_is_drift_and_that_of_keys_is_not():
    def differ(field, values):
        forwards, backwards = (node_class(**{field: each}) for each in (values, values[::-1]))
        return class_hash_annotations(forwards) != class_hash_annotations(backwards)

    assert differ("preJoinCommands", ["a", "b"])
    assert differ("postJoinCommands", ["a", "b"])
    assert not differ("authorizedKeys", ["a", "b"])
    assert class_hash_annotations(node_class(preJoinCommands=[])) == class_hash_annotations(node_class())


def test_any_claim_has_a_label_that_linode_and_kubernetes_both_take():
    draw, usual = random.Random(7), claim()
    for _ in range(100):
        name = draw.choice("a1") + "".join(draw.choices("ab1-.", k=draw.randint(0, 250))) + "z"
        label = instance_label(usual.model_copy(update={"metadata": ObjectMeta(name=name, uid="01234567-89ab-cdef")}))
        assert re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*-0123456789ab", label)
        assert len(f"system:node:{label}") <= 64


def test_the_smallest_boot_disk_is_valid_unless_the_image_is_larger():
    spec, large = {"osDisk": {"size": "8Gi"}, "tags": ["name=web"]}, IMAGE.model_copy(update={"size": 9000})
    assert problem(spec) is None
    assert "needs 9000 MiB" in problem(spec, {"image linode/ubuntu22.04": large}).message


@pytest.mark.parametrize(
    ("spec", "volumes"),
    [
        ({}, 7),
        ({"swapSize": 256}, 6),
        ({"swapSize": 256, "dataDisks": {"sdc": {"size": "1Gi"}, "sdd": {"size": "1Gi"}}}, 4),
        ({"dataDisks": SEVEN_DISKS}, 0),
    ],
)
def test_each_disk_takes_the_place_of_a_volume(spec, volumes):
    [small] = (each for each in catalog().instance_types(node_class(**spec)) if each.name == "g6-standard-2")
    assert small.attach_limits == {"linodebs.csi.linode.com": volumes}


def test_a_bare_class_asks_for_a_private_address_and_no_swap():
    request = instance_request(
        joining(), instance_type="p", region="r", root_size=9, tags=[], subnet=None, password="x"
    )
    assert (request["image"], request["private_ip"], request["swap_size"]) == ("linode/ubuntu22.04", True, 0)
    assert not request.keys() & {"interfaces", "firewall_id", "placement_group", "backups_enabled", "authorized_keys"}


def test_a_linode_is_ours_by_the_clusters_uid_or_by_the_go_providers_tags():
    ours, namesake, renamed = Ownership("prod", "1-1"), Ownership("prod", "2-2"), Ownership("live", "1-1")
    tags, go_providers = ours.new_tags(claim()), ours.descriptive_tags(claim())
    assert [each.is_ours(tags) for each in (ours, namesake, renamed)] == [True, False, True]
    assert [each.is_a_namesakes(tags) for each in (ours, namesake, renamed)] == [False, True, False]
    assert [each.is_ours(go_providers) for each in (ours, renamed)] == [True, False]
    assert not ours.is_ours([ours.name_tag])
    assert not ours.is_ours([*go_providers, f"{names.LINODE}/lke-managed=true"])
