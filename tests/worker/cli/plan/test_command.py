"""`tenon plan` from its arguments to its output."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.charts.crd_cases import manifest, needs
from tests.domain.manifests.manifest_builders import node, obj, pod_spec, running_pod, workload
from tests.support.waiting import eventually
from worker.cli.main import commands
from worker.errors import UserError

EXAMPLES = Path(__file__).parents[4] / "examples"


def run(*bodies, options=(), **env):
    arguments = ["plan", *map(str, options), *(["-f", "-"] if bodies else [])]
    return CliRunner().invoke(commands, arguments, yaml.safe_dump_all(bodies), env, catch_exceptions=False).stdout


def planned(*bodies, options=(), **env):
    return json.loads(run(*bodies, options=["-o", "json", *options], **env))


def test_the_json_accounts_for_every_pod_and_prices_the_cluster_before_and_after():
    big = workload(name="big", pod=pod_spec({"requests": {"cpu": 96}}))
    gated = obj("Pod", "gated", spec=pod_spec(schedulingGates=[{"name": "quota"}]))

    plan = planned(node(), running_pod("old"), workload(replicas=2), big, gated)

    (launch,), (existing,) = plan["launch"], plan["existing"]
    assert (launch["nodePool"], launch["instanceType"], launch["hourlyPrice"]) == ("default", "g6-standard-1", 0.018)
    assert existing["node"] == "lke1-1-a"
    assert sorted(launch["pods"] + existing["pods"]) == ["default/web-0", "default/web-1"]
    reasons = {each["pod"]: each["reason"] for each in plan["unschedulable"]}
    assert reasons.keys() == {"default/big-0", "default/gated"}
    assert "96" in reasons["default/big-0"]
    assert "quota" in reasons["default/gated"]
    assert plan["remove"] == []
    assert plan["totalHourlyPrice"] == {"before": 0.036, "after": 0.054}
    assert plan["totalMonthlyPrice"] == {"before": 24, "after": 36}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_pod_of_an_example_finds_a_node(example):
    plan = planned(options=["-f", EXAMPLES / "nodepool.yaml", example, EXAMPLES / "workload.yaml"])

    assert plan["launch"]
    assert plan["unschedulable"] == []


def test_a_stateful_set_is_planned_with_no_storage_class_in_the_input():
    plan = planned(workload("StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "data"}}]))

    assert [each["pods"] for each in plan["launch"]] == [["default/web-0"]]


def test_the_region_comes_from_the_option_then_the_environment_then_the_nodes():
    dump = node(region="br-gru")

    assert planned(dump)["totalHourlyPrice"]["before"] == 0.05
    assert planned(dump, LINODE_REGION="id-cgk")["region"] == "id-cgk"
    assert planned(dump, options=["--region", "us-east"], LINODE_REGION="id-cgk")["region"] == "us-east"


def test_max_nodes_counts_the_nodes_of_the_input():
    plan = planned(node(), workload(replicas=3), options=["--max-nodes", 1])

    assert (len(plan["launch"]), len(plan["unschedulable"])) == (0, 1)


def test_feature_gates_are_read():
    static = manifest("NodePool", {"replicas": 2})

    assert planned(static)["launch"] == []
    assert len(planned(static, FEATURE_GATES="StaticCapacity=true")["launch"]) == 2


def test_a_catalogue_replaces_the_recorded_plans(tmp_path):
    only = {"id": "g9-new-2", "class": "new", "vcpus": 2, "memory": 4096, "disk": 81920, "price": {"hourly": 0.5}}
    (tmp_path / "types.json").write_text(json.dumps({"data": [only]}))

    plan = planned(workload(replicas=3), node(), options=["--catalog", tmp_path / "types.json"])

    assert [each["instanceType"] for each in plan["launch"]] == ["g9-new-2"]
    assert any("no known price" in note for note in plan["notes"])


@pytest.mark.parametrize(
    ("bodies", "says"),
    [
        ([manifest("NodePool"), manifest("LinodeNodeClass")], "LinodeNodeClass default does not exist"),
        (
            [manifest("NodePool", {"template.spec.requirements": needs("kubernetes.io/arch", "In", "arm64")})],
            "no instance type meets its requirements",
        ),
    ],
)
def test_a_pool_that_cannot_launch_says_why(bodies, says):
    assert f"NodePool case cannot launch nodes: {says}." in planned(workload(), *bodies)["notes"]


def test_the_table_shows_plans_pods_and_prices():
    lines = [" ".join(line.split()) for line in run(workload(replicas=1)).splitlines()]

    assert lines[:3] == [
        "Launch 1 node in us-east",
        "NodePool Instance type Nodes Per hour Per month Pods",
        "default g6-standard-1 1 $0.018 $12.00 1 pod of default/web",
    ]
    assert "Cost: $0.018 per hour, $12.00 per month" in lines


def test_the_table_stays_short_for_many_pods():
    fitting = [workload(name=f"app{n}", replicas=10) for n in range(30)]
    too_big = [workload(name=f"big{n}", replicas=10, pod=pod_spec({"requests": {"cpu": 100 + n}})) for n in range(30)]

    table = run(*fitting, *too_big)

    assert "300 pods left out" in table
    assert "and 10 more; -o json lists them all" in table
    assert len(table.splitlines()) < 60


def test_users_text_is_neither_markup_nor_a_terminal_command():
    table = run(workload(), {"apiVersion": "a.io/v1", "kind": "[/bold]:smile:\x1b[2J"})

    assert r"[/bold]:smile:\x1b[2J" in table


@pytest.mark.parametrize(("options", "says"), [([], "name a file"), (["-f", "-"], "standard input: is empty")])
def test_no_input_is_an_error_rather_than_a_cost_of_nothing(options, says):
    with pytest.raises(UserError, match=says):
        run(options=options)


def tenon(*arguments, stdin):
    command = [sys.executable, "-X", "importtime", "-c", "from worker.cli.main import app; app()", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    imports = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    errors = [line for line in done.stderr.splitlines() if not line.startswith("import time:")]
    return done, {line.rpartition("|")[2].strip() for line in imports}, errors


def test_bad_input_gives_one_line_and_exit_code_2():
    done, _, errors = tenon("plan", "-f", "-", stdin=json.dumps(workload(replicas=-1)))

    assert (done.returncode, done.stdout) == (2, "")
    assert errors == ["tenon: standard input: Deployment web: spec.replicas: must be at least 0, not -1"]


def test_planning_loads_no_client_library():
    done, modules, _ = tenon("plan", "-f", "-", stdin=json.dumps(workload()))

    assert done.returncode == 0
    assert "yaml" in modules
    assert modules.isdisjoint({"temporalio", "kubernetes", "linode_api4", "aiohttp"})


async def test_a_dump_of_a_real_cluster_is_planned_as_it_stands(sandbox):
    for example in ("nodepool.yaml", "workload.yaml"):
        for body in yaml.safe_load_all((EXAMPLES / example).read_text()):
            await sandbox.kube.create(body)

    async def web_pods():
        pods = await sandbox.kube.list("Pod", labels="app=web")
        return len(pods) == 5 and sorted(f"default/{pod['metadata']['name']}" for pod in pods)

    pods = await eventually(web_pods)
    kubectl = await asyncio.create_subprocess_exec(
        "kubectl", "get", "all,nodes,karpenter,sc,csinodes,ns", "-A", "-o", "yaml", stdout=subprocess.PIPE
    )
    dump, _ = await kubectl.communicate()

    plan = json.loads(
        CliRunner().invoke(commands, ["plan", "-f", "-", "-o", "json"], dump, catch_exceptions=False).stdout
    )

    assert sorted(pod for launch in plan["launch"] for pod in launch["pods"]) == pods
    assert plan["totalHourlyPrice"]["before"] == 0.036
