"""What a pod takes of a node, and what DaemonSets take before it."""

import pytest

from domain.apis import names
from domain.apis.pod import PodTemplate
from domain.apis.quantity import MIB
from domain.apis.workloads import LimitRange, RuntimeClass
from domain.pods.requests import pod_requests, with_admission_defaults
from tests.domain.scheduling.builders import away_from, node_affinity, placed, plan, plans, refused
from tests.support.objects import cluster, container, daemon_set, expression, node, pod, pool, replicas, taint

SIDECAR = container("500m", name="sidecar", restartPolicy="Always")
SETUP = container("2", name="setup")
SMALL_PLANS = pool(plans=["g6-standard-2", "g6-standard-4"])


@pytest.mark.parametrize(("init", "cpu"), [([SETUP, SIDECAR], 2000), ([SIDECAR, SETUP], 2500), ([SIDECAR], 600)])
def test_an_init_container_peaks_with_the_sidecars_declared_before_it(init, cpu):
    assert pod_requests(pod(initContainers=init))["cpu"] == cpu


def test_pod_level_requests_replace_the_containers_and_overhead_is_added():
    asking = pod(resources={"requests": {"cpu": "1"}}, overhead={"cpu": "250m"})

    assert pod_requests(asking) == {"cpu": 1250, "memory": 128 * MIB, "pods": 1}


@pytest.mark.parametrize(
    ("spec", "reason", "cpu"), [("3", "Deferred", 3000), ("1", "", 2000), ("3", "Infeasible", 2000)]
)
def test_a_resizing_pod_holds_the_larger_size_unless_the_new_one_is_infeasible(spec, reason, cpu):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }

    assert pod_requests(pod(cpu=spec, node="n", status=status))["cpu"] == cpu


def test_a_template_gets_what_admission_would_give_it():
    limits = LimitRange.model_validate(
        {"spec": {"limits": [{"type": "Container", "default": {"cpu": 2, "memory": 9}}]}}
    )
    runtime = RuntimeClass.model_validate({"metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": "250m"}}})
    main = {"resources": {"limits": {"cpu": "1"}}, "ports": [{"containerPort": 80}]}
    template = PodTemplate.model_validate(
        {"spec": {"containers": [main], "hostNetwork": True, "runtimeClassName": "kata"}}
    )
    defaults = cluster(limit_ranges=[limits], runtime_classes=[runtime])

    spec = with_admission_defaults(template, "default", defaults)

    assert spec.containers[0].resources.requests == {"cpu": 1000, "memory": 9}
    assert (spec.containers[0].ports[0].host_port, spec.overhead) == (80, {"cpu": 250})
    assert with_admission_defaults(template, "other", defaults).containers[0].resources.requests == {"cpu": 1000}


def test_daemon_overhead_counts_once_per_node():
    result = plan(SMALL_PLANS, daemon_set(cpu="500m"), replicas("web", 3, "500m"))

    assert plans(result) == ["g6-standard-2"]
    assert result.launches[0].requests["cpu"] == 2000


def test_a_live_daemon_pod_gives_the_requests_but_not_its_tie_to_one_node():
    tied = node_affinity([expression(names.HOSTNAME, "In", "lke-1")])
    live = pod("agent-x", "1500m", node="lke-1", owner="DaemonSet/agent", affinity=tied)

    result = plan(SMALL_PLANS, daemon_set(cpu="100m"), node(taints=[taint("full")]), live, pod(cpu="1"))

    assert plans(result) == ["g6-standard-4"]


def test_a_daemon_counts_by_its_second_term_and_despite_a_soft_taint():
    terms = node_affinity([expression("nowhere", "Exists")], [expression(names.OS, "In", "linux")])
    soft = pool(plans=["g6-standard-2", "g6-standard-4"], taints=[taint("soft", "PreferNoSchedule")])

    assert plans(plan(soft, daemon_set(cpu="1500m", affinity=terms), pod(cpu="1"))) == ["g6-standard-4"]


def test_only_the_instance_type_that_a_daemon_selects_pays_for_it():
    ported = [container("100m", ports=[{"hostPort": 80}])]
    daemon = daemon_set(containers=ported, nodeSelector={names.INSTANCE_TYPE: "g6-standard-2"})

    assert plans(plan(SMALL_PLANS, daemon, pod(containers=ported))) == ["g6-standard-4"]
    assert plans(plan(SMALL_PLANS, daemon, pod(cpu="4"))) == ["g6-standard-4"]
    assert plans(plan(SMALL_PLANS, daemon, pod())) == ["g6-standard-2"]


def test_an_unexpected_daemon_pod_frees_no_room():
    stranger = pod("other-x", "2", node="lke-1", owner="DaemonSet/other")

    assert placed(plan(node(), daemon_set(cpu="1"), stranger, pod(cpu="2"))) == {"lke-1": ["web-0"]}
    assert placed(plan(node(), daemon_set(cpu="1"), stranger, pod(cpu="2100m"))) == {}


def test_room_is_kept_for_a_daemon_pod_that_has_not_arrived():
    assert placed(plan(node(), daemon_set(cpu="1"), pod(cpu="3500m"))) == {}


@pytest.mark.parametrize(
    ("daemon", "waiting", "reason"),
    [
        (daemon_set(), pod(affinity=away_from("agent")), "its pod anti-affinity on kubernetes.io/hostname rules out"),
        (daemon_set(affinity=away_from("web")), pod(labels={"app": "web"}), "another pod's anti-affinity"),
        (daemon_set(cpu="100"), pod(), "DaemonSets leave no room"),
        (
            daemon_set(containers=[container(ports=[{"hostPort": 80}])]),
            pod(containers=[container(ports=[{"hostPort": 80, "hostIP": "10.0.0.1"}])]),
            "needs host port 80, which a DaemonSet takes",
        ),
    ],
)
def test_nothing_is_bought_for_a_pod_that_a_daemon_would_keep_off_every_node(daemon, waiting, reason):
    result = plan(daemon, waiting)

    assert plans(result) == []
    assert reason in refused(result)["web-0"]
