"""The bundled Temporal's containers, as far as their programs can be had without their images."""

import asyncio
import os
import signal
import subprocess
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from sandbox.servers.binaries import Toolset
from sandbox.servers.ports import LOOPBACK, Ports
from tests.support.chart import container_of, named
from tests.support.chart_pods import command_of, environment_of
from tests.support.chart_shell import Shell, commands_in
from tests.support.waiting import eventually
from tests.support.world import PATIENCE

POSTGRESQL = Toolset("postgresql", ("postgresql 16.*",), ("postgres", "initdb", "psql", "pg_dump"), "PostgreSQL", 30)
# PostgreSQL refuses to run as root, which this hides from it.
UNPRIVILEGED = ("unshare", "--user", "--map-user=65534", "--map-group=65534") if os.geteuid() == 0 else ()


@asynccontextmanager
async def running(command, variables, probe, stop_signal):
    """Runs a container's command until its readiness probe has passed and the block has ended."""
    process = subprocess.Popen(command, env=variables, start_new_session=True)  # noqa: ASYNC220

    def is_ready():
        if process.poll() is not None:
            pytest.fail(f"it ended with {process.returncode}")
        return subprocess.run(probe, env=variables).returncode == 0

    try:
        await eventually(is_ready, timeout=PATIENCE, what="the readiness probe")
        yield
        process.send_signal(stop_signal)
        assert await asyncio.to_thread(process.wait, PATIENCE) == (-stop_signal if stop_signal == signal.SIGKILL else 0)
    finally:
        # The end of a container ends all of its processes.
        subprocess.run(["sh", "-c", f"kill -s KILL -- -{process.pid}"], capture_output=True)  # noqa: ASYNC221
        process.wait()


@pytest.fixture
def port():
    ports = Ports()
    yield ports.take()
    ports.release()


async def test_postgresql_keeps_its_data_through_restarts_a_new_password_and_a_restore(
    render, download, tmp_path_factory, port
):
    # Short, because a socket's path is limited.
    folder = tmp_path_factory.mktemp("pg")
    search_path = os.pathsep.join(((await download(POSTGRESQL)).search_path, os.defpath))
    shell = Shell(folder, search_path)
    # Without a cluster each render makes a new password, as under Argo CD.
    first, second = render(), render({}, "--is-upgrade")
    container = container_of(named(first, "StatefulSet", "tenon-postgresql"), "postgresql")
    assert container["image"].partition(":")[2].startswith("16.")
    here = {"PATH": search_path, "PGDATA": str(folder / "pgdata"), "PGHOST": str(folder), "PGPORT": str(port)}
    command = [*UNPRIVILEGED, *command_of(container, {}), f"--listen_addresses={LOOPBACK}"]

    def start(objects, stop_signal):
        shell.container = environment_of(container, objects) | here
        return running(command, shell.container, container["readinessProbe"]["exec"]["command"], stop_signal)

    async def as_temporal(objects, database, statement):
        server = container_of(named(objects, "Deployment", "tenon-temporal"), "server")
        given = environment_of({"env": [each for each in server["env"] if "BROADCAST" not in each["name"]]}, objects)
        login = f"PGPASSWORD={given['POSTGRES_PWD']} psql -h {LOOPBACK} -p {port} -U {given['POSTGRES_USER']}"
        return await shell.attempt(f"{login} -d {given[database]} -qAt -c '{statement}'")

    (folder / "pgdata.new" / "half-made").mkdir(parents=True)
    async with start(first, signal.SIGINT):
        assert await as_temporal(first, "DBNAME", "CREATE TABLE story AS SELECT 1 AS line") == (0, "")
        assert await as_temporal(first, "VISIBILITY_DBNAME", "CREATE EXTENSION btree_gin") == (0, "")
        await shell.run(commands_in("guides/maintain-tenon.md", "Temporal's history"))

    (folder / "pgdata").chmod(0o2770)
    async with start(second, signal.SIGQUIT):
        assert await as_temporal(second, "DBNAME", "UPDATE story SET line = line + 1 RETURNING line") == (0, "2\n")
        assert "password authentication failed" in (await as_temporal(first, "DBNAME", "SELECT 1"))[1]

    # SIGQUIT left it to recover, as after a crash. A crash also leaves the lock file, which names process 1, and in
    # the next container that is alive.
    (folder / "pgdata" / "postmaster.pid").write_text(f"{os.getpid()}\n{folder / 'pgdata'}\n")
    async with start(second, signal.SIGINT):
        assert await as_temporal(second, "DBNAME", "TABLE story") == (0, "2\n")
        await shell.run(commands_in("guides/maintain-tenon.md", "Restoring it"))
        assert await as_temporal(second, "DBNAME", "TABLE story") == (0, "1\n")

    for password in ("it's", 'a"b', "a\\b", "echoed\n", ""):
        variables = shell.container | {"POSTGRES_PASSWORD": password}
        refusal = await asyncio.to_thread(subprocess.run, command, env=variables, capture_output=True, timeout=PATIENCE)
        assert (refusal.returncode, b"The database password must not" in refusal.stderr) == (1, True)


async def test_the_namespace_is_created_and_then_follows_the_retention(render, running_sandbox, tmp_path_factory):
    address = running_sandbox.temporal.address
    service = (await Client.connect(address)).workflow_service

    for values, days in (({}, 30), ({"retentionDays": 7}, 7)):
        objects = render({"temporal": {"namespace": "bundled", **values}})
        container = container_of(named(objects, "Deployment", "tenon-temporal"), "namespace")
        variables, home = environment_of(container, objects), str(tmp_path_factory.mktemp("home"))
        probe = [word.replace(variables["HOME"], home) for word in container["readinessProbe"]["exec"]["command"]]
        variables |= {"PATH": running_sandbox.env["PATH"], "TEMPORAL_ADDRESS": address, "HOME": home}

        async with running(command_of(container, variables), variables, probe, signal.SIGTERM):
            described = await service.describe_namespace(DescribeNamespaceRequest(namespace="bundled"))
            assert described.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=days)
