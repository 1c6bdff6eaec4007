import pytest

from activities.clients.linode.models import Instance, LkePool
from domain.apis import names
from domain.apis.launch_check import NO_SCHEDULE
from domain.apis.quantity import MIB
from domain.cloudprovider.tags import instance_tags, lke_pool_tags
from tests.domain.nodeclaim import scenes
from tests.support import objects
from tests.support.objects import daemon_set, taint
from tests.worker.cli.doctor.test_launch_choice import EVERYTHING, chosen
from worker.cli.doctor.launch import node_comparisons as compare
from worker.cli.doctor.launch.observed import LinodeView, NodeHistory
from worker.cli.doctor.launch.tag_comparisons import compare_tags

CLAIM = scenes.claim(annotations={**scenes.bought(node_name="lke-1"), names.TAGGED: "true"})
LABELS = {**CLAIM.labels, names.LKE_POOL_ID: "5"}
LKE_TAINT, CNI = taint("lke.linode.com/labels-taints"), taint("cni")
POOL_TAGS, OWN_TAGS = lke_pool_tags(CLAIM, "prod"), instance_tags(CLAIM, "prod")


def assert_says(findings, status, words):
    findings = list(findings)
    assert {each.status for each in findings} - {"ok"} == {status} - {"ok"}
    assert any(words in each.message for each in findings if each.status == status), findings


def history(*states):
    seen = NodeHistory(states[0])
    for each in states:
        seen.add(each)
    return seen


@pytest.mark.parametrize(
    ("name", "status", "words"), [("lke-1", "ok", "lke-1"), ("other", "warning", "other, where Tenon assumed lke-1")]
)
def test_name(name, status, words):
    assert_says(compare.compare_name(CLAIM, objects.node(name)), status, words)


@pytest.mark.parametrize(
    ("states", "status", "words"),
    [
        ([{}, LABELS], "ok", "has all"),
        ([{**LABELS, names.ARCH: "arm64"}], "failed", "is 'arm64', where Tenon assumed 'amd64'"),
        ([{names.ARCH: "arm64"}, LABELS], "warning", "was 'arm64'"),
        ([{names.LKE_POOL_ID: "5"}], "failed", f"{names.NODE_POOL} is missing"),
        ([CLAIM.labels], "warning", f"{names.LKE_POOL_ID} is missing"),
    ],
)
def test_labels(states, status, words):
    seen = history(*(objects.node(labels=labels) for labels in states))
    assert_says(compare.compare_labels(CLAIM, seen), status, words)


@pytest.mark.parametrize(
    ("first", "last", "status", "words"),
    [
        ([LKE_TAINT, taint(names.OPENING_TAINT)], [NO_SCHEDULE.to_wire()], "ok", "came and went"),
        ([LKE_TAINT, CNI], [], "warning", "booted with the taint cni:NoSchedule"),
        ([LKE_TAINT], [CNI], "failed", "kept the taint cni:NoSchedule"),
        ([LKE_TAINT], [taint("soft", "PreferNoSchedule")], "warning", "soft:PreferNoSchedule"),
        ([LKE_TAINT], [LKE_TAINT], "failed", "still had lke.linode.com/labels-taints"),
        ([], [], "warning", "never had lke.linode.com/labels-taints"),
    ],
)
def test_taints(first, last, status, words):
    seen = history(objects.node(taints=first), objects.node(taints=last))
    assert_says(compare.compare_taints(chosen(), CLAIM, seen), status, words)


@pytest.mark.parametrize(
    ("assumed", "real", "status", "words"),
    [
        ({"memory": 900 * MIB}, {"memory": "900Mi"}, "ok", "as assumed"),
        ({"memory": 900 * MIB}, {"memory": "950Mi"}, "ok", "950Mi, where Tenon assumed 900Mi"),
        ({"memory": 900 * MIB}, {"memory": "899Mi"}, "failed", "899Mi, where Tenon assumed 900Mi"),
        ({"cpu": 2000}, {"cpu": "1900m"}, "failed", "1900m, where Tenon assumed 2"),
        ({"ephemeral-storage": 900 * MIB}, {"ephemeral-storage": "1Mi"}, "warning", "1Mi"),
        ({"nvidia.com/gpu": 1}, {}, "warning", "nvidia.com/gpu is 0, where Tenon assumed 1"),
    ],
)
def test_allocatable(assumed, real, status, words):
    assert_says(compare.compare_allocatable(assumed, objects.node(allocatable=real)), status, words)


@pytest.mark.parametrize(("real", "status"), [(7, "ok"), (6, "failed"), (8, "warning"), (None, "warning")])
def test_volume_limit(real, status):
    assert_says(compare.compare_volumes(objects.instance_type("g6-standard-2"), real), status, "7")


def agent_pod(cpu="100m"):
    return objects.pod("agent-1", cpu, "64Mi", node="lke-1", owner="DaemonSet/agent", tolerations=EVERYTHING)


@pytest.mark.parametrize(
    ("daemon", "pods", "status", "words"),
    [
        (daemon_set(tolerations=EVERYTHING), [agent_pod()], "ok", "as assumed: default/agent"),
        (daemon_set(tolerations=EVERYTHING), [agent_pod("300m")], "warning", "requests cpu 300m"),
        (daemon_set(tolerations=EVERYTHING), [], "warning", "had no pod"),
        (daemon_set(), [], "skipped", "kept off these DaemonSets: default/agent"),
        (daemon_set(tolerations=EVERYTHING, nodeSelector={"late": "1"}), [agent_pod()], "warning", "ran on the Node"),
        (daemon_set(nodeSelector={names.NODE_POOL: "default"}), [], "warning", "would not run"),
    ],
)
def test_daemon_sets(daemon, pods, status, words):
    node = objects.node(labels={"late": "1"}, taints=[NO_SCHEDULE.to_wire()])
    assert_says(compare.compare_daemon_sets(chosen(daemon), node, objects.cluster(daemon, node, pods)), status, words)


@pytest.mark.parametrize(
    ("of_pool", "of_instance", "status", "words"),
    [
        (POOL_TAGS, OWN_TAGS, "ok", "has all"),
        ([tag.upper() for tag in POOL_TAGS], OWN_TAGS, "ok", "in another case"),
        (POOL_TAGS[:-1], OWN_TAGS, "failed", f"LKE pool 5 lacks the tags {POOL_TAGS[-1]}"),
        (POOL_TAGS, OWN_TAGS[:-1], "warning", "Linode 1 lacks the tags Name=lke-1"),
        ([*POOL_TAGS, "billing"], OWN_TAGS, "warning", "also has the tags billing"),
    ],
)
def test_tags(of_pool, of_instance, status, words):
    lke_pool = LkePool(id=5, type="g6-standard-4", count=1, tags=of_pool)
    view = LinodeView(CLAIM, "prod", lke_pool, Instance(id=1, tags=of_instance))
    assert_says(compare_tags(view, objects.cluster()), status, words)
