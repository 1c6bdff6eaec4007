"""`tenon plan --disrupt`."""

import yaml
from typer.testing import CliRunner

from domain.apis import names
from tests.domain.manifests.manifest_builders import node, running_pod
from tests.support.manifests import node_claim, node_pool
from tests.support.objects import conditions
from tests.worker.cli.plan.test_command import planned, run
from worker.cli.main import commands


def dump():
    claim = node_claim("default-a", plans=["g6-standard-8"])
    claim["metadata"]["labels"] = {names.NODE_POOL: "default", names.INSTANCE_TYPE: "g6-standard-8"}
    up = [{**each, "message": ""} for each in conditions("Launched", "Initialized", since="2024-01-01T00:00:00Z")]
    claim["status"] = {"nodeName": "lke1-1-a", "conditions": up}
    pool = node_pool(plans=["g6-standard-2", "g6-standard-8"], disruption={"consolidateAfter": "1h"})
    return pool, claim, node(plan="g6-standard-8"), running_pod("web")


def test_it_reports_the_nodes_that_would_go_and_come():
    plan = planned(*dump(), options=["--disrupt"])

    assert plan["remove"] == [{"node": "lke1-1-a", "reason": "Underutilized"}]
    assert [(each["instanceType"], each["pods"]) for each in plan["launch"]] == [("g6-standard-2", ["default/web"])]
    assert plan["totalHourlyPrice"] == {"before": 0.288, "after": 0.036}
    assert "Remove 1 node" in run(*dump(), options=["--disrupt"])
    assert planned(*dump())["remove"] == []


def test_it_says_that_a_node_without_a_claim_stays():
    plan = planned(node(), options=["--disrupt"])

    assert plan["remove"] == []
    assert any("no NodeClaim" in note for note in plan["notes"])


def test_progress_shows_on_a_terminal_and_stays_out_of_the_result():
    def outputs(**env):
        arguments = ["plan", "-f", "-", "--disrupt", "-o", "json"]
        return CliRunner().invoke(commands, arguments, yaml.safe_dump_all(dump()), env, catch_exceptions=False)

    on_terminal, piped = outputs(TTY_COMPATIBLE="1", TERM="xterm"), outputs(TTY_COMPATIBLE="0")

    assert "step 1, 1 node removed, 1 bought" in on_terminal.stderr
    assert (piped.stderr, piped.stdout) == ("", on_terminal.stdout)
