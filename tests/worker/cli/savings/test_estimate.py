"""What the figure includes, and what blocks a move."""

import pytest

from domain.apis import names
from tests.domain.manifests.manifest_builders import obj, workload
from tests.support import manifests, objects
from tests.worker.cli.savings.dumps import (
    POOL_ID,
    SYSTEM_TAINT,
    bought,
    estimated,
    has_note,
    kept,
    lke_pool,
    running,
    stack,
)


def test_the_figure_is_the_new_nodes_the_fixed_node_and_the_volume():
    found = estimated(stack())

    assert found["totalMonthlyPrice"] == {"before": 24 + 3 * 48, "after": 24 + 12 + 2}
    pools = [(each["lkePool"], each["nodes"], each["monthlyPrice"]) for each in found["pools"]]
    assert pools == [("1", 1, 24), ("2", 3, 144)]
    assert [each["node"] for each in found["remove"]] == ["n2-0", "n2-1", "n2-2"]
    assert (kept(found), found["blockers"]) == ({"n1-0": "RunsTenon"}, [])


@pytest.mark.parametrize(
    ("pool", "stays", "added"),
    [
        pytest.param([], [], "g6-standard-2", id="no small pool"),
        pytest.param(lke_pool(1, "g6-standard-2", 1), ["n1-0"], None, id="a pool of one"),
        pytest.param(lke_pool(1, "g6-standard-2", 2, taints=[SYSTEM_TAINT]), ["n1-0", "n1-1"], None, id="system pool"),
        pytest.param(lke_pool(1, "g6-standard-8", 1), [], "g6-standard-2", id="too dear"),
        pytest.param(lke_pool(1, "g6-standard-2", 1, unschedulable=True), [], "g6-standard-2", id="cordoned"),
        pytest.param(lke_pool(1, "g6-standard-2", 1, taints=[objects.taint("db")]), [], "g6-standard-2", id="tainted"),
        pytest.param(lke_pool(1, "g6-standard-1", 1, allocatable={"memory": "1Gi"}), [], "g6-standard-2", id="small"),
    ],
)
def test_tenon_gets_a_whole_fixed_pool_or_a_new_one(pool, stays, added):
    found = estimated([*pool, *lke_pool(2, "g6-standard-4", 5), *running("web", "n2-0", "n2-1")])

    assert (found["tenon"]["nodes"], found["tenon"]["addInstanceType"]) == (stays, added)
    assert list(kept(found)) == stays


def test_pods_that_tenon_would_preempt_get_a_node():
    found = estimated([*lke_pool(1, "g6-standard-2", 1), *running("cache", "n1-0", memory="3Gi")])

    assert [each["pods"] for each in found["launch"]] == [["default/cache-0"]]
    assert found["totalMonthlyPrice"] == {"before": 24, "after": 50}
    assert has_note(found, "would not lower the bill")


def installed(node, *components):
    def pods(part):
        labels = {"app.kubernetes.io/name": "tenon", "app.kubernetes.io/component": part}
        return running(part, node, memory="1500Mi", meta={"labels": labels}, tolerations=[{"operator": "Exists"}])

    return [pod for part in components for pod in pods(part)]


@pytest.mark.parametrize("node", ["n1-0", "n2-0"])
@pytest.mark.parametrize(("components", "volume"), [(("worker", "postgresql"), 2), (("worker",), 0)])
def test_an_installed_tenon_is_not_charged_twice(node, components, volume):
    found = estimated([*stack(), *installed(node, *components)])

    assert found["totalMonthlyPrice"] == {"before": 168 + volume, "after": 36 + volume}


def budget(**spec):
    return [*running("db", "n2-1"), manifests.pdb("db", **spec)]


def local_volume():
    term = {"matchExpressions": [objects.expression(names.HOSTNAME, "In", "n2-1")]}
    volume = {"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return [
        obj("PersistentVolume", "disk", spec=volume),
        obj("PersistentVolumeClaim", "data", spec={"volumeName": "disk"}),
        *running("db", "n2-1", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    ]


def requiring(*expression):
    term = {"matchExpressions": [objects.expression(*expression)]}
    return running("db", "n2-1", affinity={"nodeAffinity": {objects.REQUIRED: {"nodeSelectorTerms": [term]}}})


@pytest.mark.parametrize(
    ("more", "cause", "named"),
    [
        (budget(maxUnavailable=0), "PodDisruptionBudget", "default/db never"),
        (budget(minAvailable=1), "PodDisruptionBudget", "default/db never"),
        (running("db", "n2-1", owner=None), "BarePod", "no controller"),
        (running("db", "n2-1", meta={"annotations": {names.DO_NOT_DISRUPT: "true"}}), "DoNotDisrupt", "do-not-disrupt"),
        (local_volume(), "LocalVolume", "PersistentVolume disk"),
        (running("db", "n2-1", nodeSelector={POOL_ID: "2"}), "NodeSelector", POOL_ID),
        (running("db", "n2-1", nodeSelector={"tier": "data"}), "NodeSelector", "tier"),
        (running("db", "n2-1", nodeSelector={names.HOSTNAME: "n2-1"}), "NodeSelector", "nodeSelector"),
        (requiring(POOL_ID, "In", "2"), "NodeSelector", POOL_ID),
        (requiring(names.NODE_POOL, "DoesNotExist"), "NodeSelector", names.NODE_POOL),
        (running("db", "n2-1", cpu="40"), "NoPlace", "nowhere to go"),
    ],
)
def test_a_blocker_is_listed_and_its_node_is_paid_for(more, cause, named):
    found = estimated([*stack(), *more])

    (blocker,) = found["blockers"]
    assert (blocker["pod"], blocker["node"], blocker["cause"]) == ("default/db-0", "n2-1", cause)
    assert named in blocker["reason"]
    assert kept(found) == {"n1-0": "RunsTenon", "n2-1": "Blocked"}


@pytest.mark.parametrize(
    "more",
    [
        budget(maxUnavailable=1),
        running("db", "n2-1", nodeSelector={names.OS: "linux"}),
        requiring(POOL_ID, "NotIn", "1"),
        running("agent", "n2-1", owner="DaemonSet", nodeSelector={POOL_ID: "2"}),
        [
            *running("db", "n2-1", nodeSelector={"tier": "data"}),
            manifests.node_pool(plans=(), labels={"tier": "data"}),
        ],
    ],
)
def test_what_can_move_is_no_blocker(more):
    found = estimated([*stack(), *more])

    assert (found["blockers"], list(kept(found))) == ([], ["n1-0"])


def test_dedicated_cpus_stay_dedicated_and_shared_ones_are_priced_apart():
    found = estimated([*stack("g6-dedicated-4"), *lke_pool(3, "g6-standard-4", 4), *running("api", "n3-0")])

    assert bought(found) == ["g6-dedicated-2"]
    assert (found["totalMonthlyPrice"]["after"], found["monthlyPriceWithSharedCpus"]) == (62, 38)
    assert has_note(found, "shared CPUs", "$24.00 less")


def test_dedicated_cpus_that_stay_do_not_rule_out_shared_ones():
    system = [*lke_pool(1, "g6-dedicated-2", 1, taints=[SYSTEM_TAINT]), *running("dns", "n1-0")]

    assert bought(estimated([*system, *lke_pool(2, "g6-standard-4", 2), *running("web", "n2-0")])) == ["g6-standard-1"]


def test_a_node_pool_in_the_input_decides_what_is_bought():
    found = estimated([*stack("g6-dedicated-4"), manifests.node_pool(plans=["g6-standard-4"])])

    assert (bought(found), found["monthlyPriceWithSharedCpus"]) == (["g6-standard-4"], None)


def test_a_node_of_an_unknown_plan_stays_and_is_named():
    (unknown,) = lke_pool(3, "g6-standard-4", 1, labels={names.INSTANCE_TYPE: "g9-new-4"})

    found = estimated([*stack(), unknown])

    assert kept(found)["n3-0"] == "UnknownPrice"
    assert has_note(found, "no known price", "n3-0", "g9-new-4")


def test_the_nodes_of_a_node_pool_are_consolidated_only_with_disrupt():
    claim, node = objects.opened(objects.claim(plan="g6-standard-8"))
    managed = [
        {**claim.model_dump(mode="json", by_alias=True, exclude_defaults=True), **manifests.node_claim(claim.name)}
        | {"metadata": claim.metadata.to_wire(), "spec": manifests.node_claim("", plans=["g6-standard-8"])["spec"]},
        {"apiVersion": "v1", "kind": "Node", **node.to_wire()},
        manifests.node_pool(plans=(), disruption={"consolidateAfter": "0s"}),
    ]

    as_it_is, consolidated = (estimated([*stack(), *managed], *options) for options in ([], ["--disrupt"]))

    assert (kept(as_it_is)[node.name], bought(as_it_is)) == ("InNodePool", [])
    assert (list(kept(consolidated)), bought(consolidated)) == (["n1-0"], ["g6-standard-1"])


def test_a_partial_dump_is_filled_from_its_pods_and_says_so():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    agents = running("agent", "n2-0", "n2-1", owner="DaemonSet", memory="2Gi")

    found = estimated([*stack(), *agents, *running("db", "n2-0", volumes=volumes)])

    assert (bought(found), found["blockers"]) == (["g6-standard-2"], [])
    assert has_note(found, "DaemonSets that are missing", "default/agent")
    assert has_note(found, "PersistentVolumeClaims that are missing", "default/data")
    assert has_note(found, "no PodDisruptionBudgets")


def test_pods_that_are_pending_today_are_planned_or_refused():
    huge = workload(name="huge", pod={"containers": [{"name": "main", "resources": {"requests": {"cpu": 96}}}]})

    found = estimated([*stack(), workload(name="new"), huge])

    assert "default/new-0" in [pod for each in found["launch"] for pod in each["pods"]]
    assert [each["pod"] for each in found["unschedulable"]] == ["default/huge-0"]


def test_pods_that_request_nothing_or_too_little_are_named():
    def using(name, memory):
        containers = [{"name": "main", "usage": {"cpu": "1500000n", "memory": memory}}]
        return {"kind": "PodMetrics", "metadata": {"name": name, "namespace": "default"}, "containers": containers}

    pods = [*running("free", "n2-0", cpu="0", memory="0"), *running("calm", "n2-0")]

    found = estimated([*stack(), *pods, using("web-0", "900Mi"), using("web-1", "100Mi"), using("calm-0", "100Mi")])

    assert has_note(found, "request no CPU and no memory: 1 pod of default/free")
    overused = [note for note in found["notes"] if "than requested" in note]
    assert overused == ["More memory is used than requested by 2 pods of default/web: 1000Mi against 512Mi."]
