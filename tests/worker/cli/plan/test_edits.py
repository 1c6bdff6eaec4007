"""The preview of an edit, given after a dump or with `--live`."""

from types import SimpleNamespace

import pytest
import yaml

from activities.clients.kube.errors import KubeError
from domain.apis import names
from domain.apis.workloads import DeploymentOutline
from domain.manifests.inventory import Inventory
from domain.manifests.models import Deployment, HorizontalPodAutoscaler, StatefulSet
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.domain.manifests.manifest_builders import (
    CATALOG,
    inventory_of,
    node,
    obj,
    owned_by,
    pod_spec,
    running_pod,
    workload,
)
from tests.support.manifests import node_claim, node_pool
from tests.support.objects import conditions
from tests.worker.cli.plan.test_command import planned, run
from worker.cli.plan import live
from worker.cli.plan.planning import StartingPoint

NOTHING = {"launch": [], "remove": [], "movedPods": 0, "unschedulable": []}
LARGER = pod_spec({"requests": {"cpu": "3"}})


def pool(plans=("g6-standard-2", "g6-standard-4"), after="0s"):
    return node_pool(plans=plans, disruption={"consolidateAfter": after})


def machine(name):
    claim = node_claim(f"claim-{name}")
    claim["metadata"]["labels"] = {names.NODE_POOL: "default", names.INSTANCE_TYPE: "g6-standard-2"}
    up = [{**each, "message": ""} for each in conditions("Launched", "Initialized", since="2024-01-01T00:00:00Z")]
    claim["status"] = {"nodeName": name, "conditions": up}
    return claim, node(name)


def cluster(kind="Deployment"):
    """One pod on a node that it needs, and an empty node."""
    owner = owned_by("ReplicaSet", "web-7d9f") if kind == "Deployment" else owned_by(kind, "web")
    pod = running_pod("web-0", owner | {"labels": {"app": "web"}}, node="busy")
    return [pool(), *machine("busy"), *machine("idle"), pod, workload(kind, metadata={"uid": "web"}, replicas=1)]


@pytest.fixture(params=["a dump", "a dump without the workload", "live"])
def source(request, tmp_path, monkeypatch):
    """Returns the options that start from some objects."""

    def options(bodies):
        if request.param != "live":
            (tmp_path / "dump.yaml").write_text(
                yaml.safe_dump_all(bodies if request.param == "a dump" else bodies[:-1])
            )
            return ["--disrupt", "-f", tmp_path / "dump.yaml"]

        def read_live(**_):
            inventory = inventory_of(*bodies)
            # The worker watches no StatefulSets, and only the outlines of Deployments.
            inventory.objects.pop(StatefulSet, None)
            for each in inventory.objects.pop(Deployment, {}).values():
                inventory.add(DeploymentOutline.model_validate(each.to_wire()), "the cluster")
            return StartingPoint(inventory, CATALOG, State(), frozenset(), SchedulingOptions())

        monkeypatch.setattr(live, "read_live", read_live)
        return ["--disrupt", "--live"]

    return options


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_resized_workload_is_planned_as_after_its_rollout(source, kind):
    plan = planned(workload(kind, pod=LARGER, replicas=2), options=source(cluster(kind)))

    assert [each["instanceType"] for each in plan["launch"]] == ["g6-standard-4"] * 2
    assert plan["edit"]["objects"] == [f"{kind} default/web"]
    assert plan["edit"]["caused"] == NOTHING | {
        "launch": [{"nodePool": "default", "instanceType": "g6-standard-4"}] * 2,
        "remove": [{"node": "busy", "reason": "Empty"}],
        "movedPods": 1,
    }
    assert plan["edit"]["anyway"] == NOTHING | {"remove": [{"node": "idle", "reason": "Empty"}]}
    assert plan["edit"]["totalHourlyPrice"] == {"without": 0.036, "with": 0.144}


def test_a_workload_that_is_applied_unchanged_moves_nothing(source):
    plan = planned(workload(replicas=1), options=source(cluster()))

    assert (plan["launch"], plan["movedPods"], [each["node"] for each in plan["keep"]]) == ([], 0, ["busy"])


def test_the_table_separates_the_drift_of_an_edit_from_what_happens_anyway(source):
    lines = run(pool(["g6-dedicated-2"]), options=source(cluster())).splitlines()

    assert lines[lines.index("The edit of NodePool default") + 1 :][:3] == [
        "- Caused by the edit: launch 1 node (g6-dedicated-2), remove 1 node (busy), move 1 running pod",
        "- Would happen anyway: remove 1 node (idle)",
        "- The edit adds $0.018 per hour, $12.00 per month; without it, the cost would be $0.036 per hour",
    ]


def test_an_edit_can_prevent_a_removal(source):
    edit = planned(pool(after="Never"), options=source(cluster()))["edit"]

    assert (edit["caused"], edit["anyway"]) == (NOTHING, NOTHING)
    assert edit["prevented"]["remove"] == [{"node": "idle", "reason": "Empty"}]


def test_files_that_override_each_other_without_a_cluster_are_no_edit():
    assert "edit" not in planned(workload(replicas=1), workload(replicas=2))
    assert "edit" not in planned(*cluster())


def autoscaler():
    return obj(
        "HorizontalPodAutoscaler",
        "web",
        spec={"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3},
    )


@pytest.mark.parametrize("source", ["a dump", "live"], indirect=True)
def test_an_autoscaler_alone_scales_a_running_deployment(source):
    plan = planned(autoscaler(), options=source(cluster()))

    assert sum(len(each["pods"]) for each in plan["launch"] + plan["existing"]) == 2


async def test_the_clusters_autoscalers_are_read_or_a_note_says_that_they_are_missing():
    async def allowed(kind):
        return SimpleNamespace(items=[kind.model.model_validate(autoscaler())])

    async def forbidden(_):
        raise KubeError(403, "forbidden")

    for listing, found, noted in ((allowed, 1, 0), (forbidden, 0, 1)):
        session, inventory = SimpleNamespace(kube=SimpleNamespace(list=listing), notes=[]), Inventory()
        await live.add_autoscalers(session, inventory)

        assert (len(inventory.of(HorizontalPodAutoscaler)), len(session.notes)) == (found, noted)
