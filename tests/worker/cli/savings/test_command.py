"""`tenon savings` from its arguments to its output."""

import asyncio
import json

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from typer.testing import CliRunner

from tests.support import manifests
from tests.worker.cli.savings.dumps import bought, estimated, has_note, lke_pool, run, running, stack
from worker.cli.main import commands
from worker.errors import UserError


def test_the_table_shows_both_bills_the_difference_and_the_blockers():
    lines = [" ".join(line.split()) for line in run([*stack(), *running("db", "n2-1", owner=None)]).splitlines()]

    assert "LKE pool 2 g6-standard-4 3 $144.00" in lines
    assert "LKE pool 1 g6-standard-2 1 $24.00 stays for Tenon's own pods" in lines
    assert "LKE pool 2 g6-standard-4 1 $48.00 kept by blockers" in lines
    assert "Saving: $94.00 a month (56%)" in lines
    assert "- pod default/db-0 has no controller to make it again (on n2-1)" in lines


def test_the_written_node_pool_gives_the_same_estimate(tmp_path):
    path = tmp_path / "pool.yaml"

    assumed = estimated(stack("g6-dedicated-4"), "--write-node-pool", path)
    given = estimated(stack("g6-dedicated-4"), "-f", path)

    assert [each["kind"] for each in yaml.safe_load_all(path.read_text())] == ["LinodeNodeClass", "NodePool"]
    assert bought(given) == bought(assumed) == ["g6-dedicated-2"]


def test_a_file_is_written_again_only_if_it_is_unchanged(tmp_path):
    path = tmp_path / "pool.yaml"
    for _ in range(2):
        run(stack(), "--write-node-pool", path)
    path.write_text("edited")

    with pytest.raises(UserError, match="holds something else"):
        run(stack(), "--write-node-pool", path)
    assert path.read_text() == "edited"


@pytest.mark.parametrize(
    ("bodies", "options", "message"),
    [
        (None, [], "is empty"),
        (running("web", "gone"), [], "has no Nodes"),
        (lke_pool(1, "g6-standard-2", 2), [], "has no pods"),
        ([*stack(), {"kind": "PodMetrics", "containers": [{"usage": {"cpu": "lots"}}]}], [], "not a quantity"),
        ([*stack(), manifests.node_pool()], ["--write-node-pool", "pool.yaml"], "nothing to write"),
        (stack(), ["--write-node-pool", "absent/pool.yaml"], "cannot be written"),
    ],
)
def test_bad_input_gets_one_line(bodies, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(UserError, match=message) as caught:
        run(bodies, *options)
    assert caught.value.exit_code == 2


async def against_a_server(tmp_path, refused):
    """Runs the command against an API server with metrics and no CRDs, which answers nothing but GET."""
    usage = {"metadata": {"name": "web-0", "namespace": "default"}, "containers": [{"usage": {"cpu": "900m"}}]}

    async def answer(request):
        plural = request.path.rpartition("/")[2]
        if "metrics.k8s.io" in request.path:
            return web.json_response({"metadata": {}, "items": [usage]})
        if "karpenter" in request.path or plural in refused or "configmaps" in request.path:
            return web.json_response({"message": "no"}, status=404 if "karpenter" in request.path else 403)
        items = [each for each in stack() if f"{each['kind'].lower()}s" == plural]
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": items})

    app, kubeconfig = web.Application(), tmp_path / "kubeconfig"
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
        }
        kubeconfig.write_text(json.dumps(config))
        options = {"env": {"KUBECONFIG": str(kubeconfig)}, "catch_exceptions": False}
        done = await asyncio.to_thread(CliRunner().invoke, commands, ["savings", "-o", "json"], **options)
    return json.loads(done.stdout)


@pytest.fixture
def logs_left_alone(monkeypatch):
    # The command would otherwise leave this process logging to the runner's closed stream.
    monkeypatch.setattr("worker.cli.session.configure_logs", lambda *_: None)


@pytest.mark.usefixtures("logs_left_alone")
async def test_a_live_estimate_reads_metrics_and_names_what_it_may_not_list(tmp_path):
    found = await against_a_server(tmp_path, refused=["poddisruptionbudgets"])

    assert found["totalMonthlyPrice"] == {"before": 168, "after": 38}
    assert has_note(found, "partial data", "may not list poddisruptionbudgets.")
    assert has_note(found, "More cpu", "default/web: 900m against 200m")


@pytest.mark.usefixtures("logs_left_alone")
@pytest.mark.parametrize("plural", ["nodes", "pods"])
async def test_there_is_no_estimate_without_nodes_or_pods(tmp_path, plural):
    with pytest.raises(UserError, match=f"may not list the {plural} of the whole cluster"):
        await against_a_server(tmp_path, refused=[plural])
