"""A sandbox with real workers on it, and the questions that tests ask of the two."""

import asyncio
import itertools
import json
import os
import re
import sys
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from domain.apis import names
from sandbox.worker_process import WorkerProcess
from tests.support import manifests
from tests.support.chart_pods import chart_kubeconfig, installed_environment
from tests.support.waiting import eventually

SHORT_WAITS = {
    "batch_idle": "300ms",
    "provisioning_period": "2s",
    "disruption_period": "1s",
    "status_period": "1s",
    "sweep_period": "3s",
    "supervision_period": "3s",
    "poll": "300ms",
    "slow_poll": "1s",
    "safety_net": "10s",
    "heartbeat": "5s",
    "settle": "2s",
    "orphan_settle": "1s",
    "validation": "1s",
    "binding_settle": "300ms",
    "minimum_drain": "0s",
}
# Generous, since several sandboxes share a small machine. Only a failing test waits it out.
PATIENCE = 90


def condition(obj, kind):
    return next((each for each in obj.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def is_true(obj, kind):
    return condition(obj, kind).get("status") == "True"


def name_of(obj):
    return obj["metadata"]["name"]


def plan_of(obj):
    return obj["metadata"]["labels"][names.INSTANCE_TYPE]


def annotations_of(obj):
    return obj["metadata"].get("annotations", {})


def taint_keys(node):
    return {taint["key"] for taint in node["spec"].get("taints", ())}


class World:
    def __init__(self, sandbox, directory):
        self.sandbox, self.kube, self.linode, self.machines = sandbox, sandbox.kube, sandbox.linode, sandbox.machines
        self.log = directory / "worker.log"
        self.workers = []
        self._accounts = itertools.count()
        self._system_pools = set(sandbox.linode.pools)
        self._temporal = None
        self.expects_refusals = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Whatever the test did, no worker may have crashed a step, leaked the token or lacked a permission."""
        self.close()
        log = self.log.read_text() if self.log.exists() else ""
        print(log[-20_000:])
        assert self.linode.token not in log, "the token is in the log"
        assert "Traceback" not in log, "a step crashed"
        refusals = set(re.findall(r"system:serviceaccount:\S+ cannot .*", log))
        # An API server that restarts refuses everyone until it has read the roles again.
        excused = self.expects_refusals or self.sandbox.control_plane.controllers_lost_contact
        assert excused or not refusals, f"the chart does not grant this: {refusals}"
        assert not self.machines.killed_pods, f"pods lost their machine: {self.machines.killed_pods}"

    def kubeconfig_for(self, **settings):
        """That of a new ServiceAccount, with just what the chart grants a worker with these settings."""
        return chart_kubeconfig(self.sandbox, self.log.parent, f"tenon-{next(self._accounts)}", settings)

    def spawn_worker(self, waits=None, **settings):
        """Takes the metrics port of a worker that has ended, if there is one, like a container restarted in its pod.

        The port is part of a worker's identity, so the new worker resumes the Lease and need not wait for it to expire.
        """
        in_use = {worker.metrics_port for worker in self.workers if worker.process.poll() is None}
        if freed := [worker.metrics_port for worker in self.workers if worker.metrics_port not in in_use]:
            settings.setdefault("METRICS_PORT", freed[-1])
        if "KUBECONFIG" not in settings:
            settings["KUBECONFIG"] = self.kubeconfig_for(**settings)
        timing = ",".join(f"{name}={wait}" for name, wait in {**SHORT_WAITS, **(waits or {})}.items())
        self.workers.append(WorkerProcess(self.sandbox, self.log, {"TENON_TIMING": timing, **settings}))
        return self.workers[-1]

    async def start_worker(self, waits=None, **settings):
        worker = self.spawn_worker(waits, **settings)
        await worker.until_ready()
        return worker

    async def spawn_installed_worker(self, namespace="kube-system"):
        """A worker with exactly the environment of the release `tenon`, and none of the sandbox's."""
        environment = await installed_environment(self.sandbox, self.log.parent, namespace)
        self.workers.append(WorkerProcess(self.sandbox, self.log, environment, complete=True))
        return self.workers[-1]

    async def start(self, *objects, waits=None, **settings):
        """Applies the class `default` and the objects, and starts a worker."""
        worker = self.spawn_worker(waits, **settings)
        await self.apply(manifests.node_class(), *objects)
        await worker.until_ready()
        return worker

    def close(self):
        for worker in self.workers:
            worker.kill()

    async def apply(self, *objects):
        for each in objects:
            await self.kube.apply(each)

    async def scale(self, app, replicas):
        await self.kube.patch("Deployment", app, {"spec": {"replicas": replicas}}, "default")

    async def annotate(self, kind, name, annotations, namespace=None):
        await self.kube.patch(kind, name, {"metadata": {"annotations": annotations}}, namespace)

    async def tenon(self, *arguments):
        """Runs the command line, and returns its exit code, output and errors."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            "worker",
            *arguments,
            stdout=pipe,
            stderr=pipe,
            env={**os.environ, **self.sandbox.env},
        )
        output, errors = await process.communicate()
        return process.returncode, output.decode(), errors.decode()

    @property
    def pools(self):
        """The LKE pools other than the one that the cluster starts with."""
        return [pool for number, pool in self.linode.pools.items() if number not in self._system_pools]

    @property
    def plans(self):
        return sorted(pool.type for pool in self.pools)

    @property
    def creates(self):
        return self.linode.calls("create_pool")

    def logged(self, message):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
        return [entry for entry in entries if entry["message"] == message]

    async def claims(self):
        return await self.kube.list("NodeClaim")

    async def nodes(self):
        return [node for node in await self.kube.list("Node") if name_of(node) != self.sandbox.system_node]

    async def pods(self, app="web"):
        return await self.kube.list("Pod", "default", labels=f"app={app}")

    async def running(self, app="web"):
        pods = await self.pods(app)
        return [pod for pod in pods if is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]]

    async def events(self, reason):
        return [event for event in await self.kube.list("Event", fields=f"reason={reason}") if _is_ours(event)]

    async def temporal(self):
        self._temporal = self._temporal or await Client.connect(self.sandbox.temporal.address, identity="test")
        return self._temporal

    async def workflow(self, workflow_id):
        return (await self.temporal()).get_workflow_handle(workflow_id)

    async def status(self, workflow_id):
        """The workflow's `status`, or {} while it cannot answer."""
        try:
            return await (await self.workflow(workflow_id)).query("status", rpc_timeout=timedelta(seconds=10))
        except RPCError:
            return {}

    async def signal(self, workflow_id, name, *arguments):
        await (await self.workflow(workflow_id)).signal(name, args=arguments)

    async def until(self, check, what=""):
        return await eventually(check, timeout=PATIENCE, what=what)

    async def until_running(self, count, app="web"):
        async def check():
            pods = await self.running(app)
            assert len(pods) == count
            return pods

        return await self.until(check, f"{count} running pods of {app}")

    async def until_initialized(self, count=1):
        """The claims, once there are exactly that many and all are ready."""

        async def check():
            claims = await self.claims()
            assert [is_true(claim, "Ready") for claim in claims] == [True] * count
            assert not any("deletionTimestamp" in claim["metadata"] for claim in claims)
            return claims

        return await self.until(check, f"{count} initialized claims")

    async def until_gone(self, kind, name, namespace=None):
        async def check():
            return await self.kube.get(kind, name, namespace) is None

        await self.until(check, f"{kind} {name} to go")

    async def until_nothing_is_left(self):
        async def check():
            assert (await self.claims(), await self.nodes(), self.pools) == ([], [], [])
            return True

        await self.until(check, "every claim, Node and pool to go")

    async def until_event(self, reason, containing=""):
        async def check():
            return next((event for event in await self.events(reason) if containing in event["message"]), None)

        return await self.until(check, f"a {reason} event with {containing!r}")

    async def until_condition(self, kind, name, condition_type, status="True", reason=None):
        async def check():
            found = condition(await self.kube.get(kind, name) or {}, condition_type)
            assert (found.get("status"), reason and found.get("reason")) == (status, reason)
            return found

        return await self.until(check, f"{condition_type}={status} on {kind} {name}")

    async def until_status(self, workflow_id, **expected):
        """The status once each named field is equal to, or as text contains, what is given."""

        async def check():
            status = await self.status(workflow_id)
            for field, wanted in expected.items():
                found = status.get(field)
                assert wanted in found if isinstance(found, str) else wanted == found, f"{field} is {found!r}"
            return status

        return await self.until(check, f"{expected} in the status of {workflow_id}")

    async def after_rounds(self, count=2, step="plan_nodes", workflow_id="scheduling"):
        """Wakes a workflow until one of its steps has run that many more times, to show that nothing happens."""
        seen = set()

        async def finished():
            history = await (await self.workflow(workflow_id)).fetch_history()
            begun, ended = set(), set()
            for event in history.events:
                if event.activity_task_scheduled_event_attributes.activity_type.name == step:
                    begun.add((history.run_id, event.event_id))
                ended.add((history.run_id, event.activity_task_completed_event_attributes.scheduled_event_id))
            return begun, begun & ended

        earlier, _ = await finished()

        async def check():
            await self.signal(workflow_id, "changed")
            await asyncio.sleep(0.3)
            seen.update((await finished())[1] - earlier)
            return len(seen) >= count

        await self.until(check, f"{count} more rounds of {step}")

    async def after_searches(self, count=3):
        await self.after_rounds(count, "find_disruption")

    async def after_sweeps(self, count=3):
        await self.after_rounds(count, "sweep_orphans", "housekeeping")


def _is_ours(event):
    return event.get("reportingComponent") == "tenon"
