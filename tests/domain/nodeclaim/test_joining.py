import pytest

from domain.apis import names
from domain.apis.launch_record import LaunchRecord, inherited_record, launch_record
from domain.cloudprovider.lke_pool_request import lke_pool_request
from domain.cloudprovider.tags import instance_tags, is_our_lke_pool, lke_pool_tags
from domain.nodeclaim.initialization import shortfall, undeclared_taints, why_not_initialized
from domain.nodeclaim.registration import registration_patch
from tests.support.objects import claim, cluster, container, node, pod, taint

BOOT = taint("lke.linode.com/labels-taints", value="waiting")
DECLARED = claim(taints=[taint("team")], startupTaints=[taint("driver")])


def taints_after_registration(joined):
    return [each["key"] for each in registration_patch(DECLARED, joined).get("spec", {}).get("taints", ["unchanged"])]


def test_registration_adds_the_claims_taints_and_holds_only_a_node_that_is_still_closed():
    unregistered = taint(names.UNREGISTERED_TAINT, "NoExecute")
    assert taints_after_registration(node(taints=[BOOT])) == [BOOT["key"], "team", "driver", names.OPENING_TAINT]
    assert taints_after_registration(node(taints=[unregistered, taint("team")])) == ["team", "driver"]


@pytest.mark.parametrize("label", [names.REGISTERED, names.DO_NOT_SYNC_TAINTS])
def test_taints_are_synced_only_once_and_only_when_allowed(label):
    assert "spec" not in registration_patch(DECLARED, node(labels={label: "true"}))


@pytest.mark.parametrize(
    ("joined", "reason"),
    [
        (None, "NodeNotFound"),
        (node(taints=[taint("driver"), BOOT]), "StartupTaintsExist"),
        (node(taints=[BOOT]), "KnownEphemeralTaintsExist"),
        (node(taints=[taint("readiness.k8s.io/disk")]), "KnownEphemeralTaintsExist"),
        (node(taints=[taint("team"), taint("driver", "NoExecute")]), None),
    ],
)
def test_initialization_waits_for_one_thing_at_a_time(joined, reason):
    assert getattr(why_not_initialized(DECLARED, joined), "reason", None) == reason


def test_a_requested_resource_that_the_node_lacks_is_named():
    lack = why_not_initialized(claim(resources={"requests": {"cpu": "1", "nvidia.com/gpu": "1"}}), node())
    assert (lack.reason, lack.resource) == ("ResourceNotRegistered", "nvidia.com/gpu")


def test_only_taints_that_repel_and_that_nobody_declared_are_undeclared():
    joined = node(taints=[taint("team"), BOOT, taint("soft", "PreferNoSchedule"), taint("cni")])
    assert list(map(str, undeclared_taints(DECLARED, joined))) == ["cni:NoSchedule"]


def test_lke_is_sent_no_startup_taint_and_no_label_that_it_refuses():
    labels = {"team": "a", names.NODE_POOL: "default", names.OS: "linux", f"a.b/{'c' * 63}": "d"}
    request = lke_pool_request(DECLARED, "g6-standard-4", labels, "prod")
    assert request["labels"] == {"team": "a", names.NODE_POOL: "default"}
    assert request["taints"] == [taint("team")]


def test_tags_fit_and_tell_clusters_apart():
    long_named = claim("a" * 60, meta={"uid": "0f0e0d0c-0b0a-0908-0706-050403020100"})
    assert max(map(len, [*lke_pool_tags(long_named, "c" * 22), *instance_tags(long_named, "c" * 22)])) == 50
    assert [is_our_lke_pool(lke_pool_tags(long_named, "prod"), name) for name in ("prod", "prod-2", "pro")] == [
        True,
        False,
        False,
    ]


def test_a_damaged_launch_record_reads_as_a_call_that_may_have_landed():
    assert launch_record(claim(meta={"annotations": {names.LAUNCH: "{"}})).outcome == "sent"


def test_another_claims_launch_record_is_not_this_claims():
    copied = claim(meta={"annotations": LaunchRecord(claim_uid="other", pool_id=7).to_annotation()})
    assert (launch_record(copied), inherited_record(copied).pool_id) == (None, 7)


@pytest.mark.parametrize(("each_asks", "short"), [("2", True), ("1", False)])
def test_too_little_of_an_extended_resource_is_a_failure_only_if_a_waiting_pod_can_never_fit(each_asks, short):
    bought = claim(resources={"requests": {"cpu": "90", "example.com/fuse": "4"}}, status={"nodeName": "lke-1"})
    waiting = pod(containers=[container(requests={"example.com/fuse": each_asks})])
    found = shortfall(bought, cluster(bought, node(allocatable={"example.com/fuse": "1"}), waiting))
    assert (found and found.resource) == ("example.com/fuse" if short else None)
