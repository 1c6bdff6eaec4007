"""The sandbox with a worker on it: building the starting cluster, and waiting for the worker to run out of moves."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from temporalio.client import Client

from benchmarks.consolidation.witness import Witness
from benchmarks.consolidation.workload import CATALOG, Workload, manifest
from domain.apis import names
from domain.apis.meta import Json
from sandbox.cluster import Sandbox
from sandbox.worker_process import WorkerProcess

# A quiet cluster is searched only once in each `resync_period`, and `until_still` counts searches.
_WAITS = (
    "disruption_period=1s,resync_period=2s,validation=1s,binding_settle=300ms,minimum_drain=0s,"
    "poll=300ms,slow_poll=2s,heartbeat=30s"
)


class Stage:
    def __init__(self, sandbox: Sandbox, witness: Witness, workload: Workload, log: Path) -> None:
        self._sandbox = sandbox
        self._kube = sandbox.kube
        self._witness = witness
        self._workload = workload
        self._log = log
        [self._pool] = workload.of_kind("NodePool")
        self._worker: WorkerProcess | None = None

    @property
    def hourly_price(self) -> float:
        return hourly_price(self._sandbox)

    async def restart_worker(self) -> None:
        self.stop_worker()
        self._worker = WorkerProcess(self._sandbox, self._log, {"TENON_TIMING": _WAITS})
        await self._worker.until_ready()

    def stop_worker(self) -> None:
        if self._worker:
            self._worker.kill()

    async def build(self) -> None:
        """Buys first-fit's nodes and binds each pod to its own, while the pool may neither buy nor disrupt."""
        await self.configure_pool(disruption={"consolidateAfter": "Never"}, limits={"cpu": "0"})
        for each in (*self._workload.of_kind(names.NODE_CLASS_KIND), *self._workload.of_kind("DaemonSet")):
            await self._kube.apply(each)
        await self.restart_worker()
        packing = {f"packed-{number}": node for number, node in enumerate(self._workload.first_fit())}
        for name, (plan, _) in packing.items():
            await self._kube.create(self._claim(name, plan))
        claims = self._witness.claims
        await until(lambda: sum(each.initialized for each in claims.values()) == len(packing))
        seats = defaultdict(list)
        for name, (_, apps) in packing.items():
            for app in apps:
                seats[app].append(claims[name].status.node_name)
        await self._cordon(True)
        await self.apply(self._workload)
        for app, nodes in seats.items():
            await self._bind(app, nodes)
        await self._cordon(False)
        await self.until_running(self._workload)

    async def configure_pool(self, **spec: Json) -> None:
        await self._kube.apply({**self._pool, "spec": {**self._pool["spec"], **spec}})

    async def apply(self, workload: Workload) -> None:
        for each in workload.of_kind("Deployment"):
            await self._kube.apply(each)

    async def until_running(self, workload: Workload) -> None:
        await until(lambda: self._witness.ready() == workload.replicas)

    async def until_still(self, searches: int) -> None:
        """Returns once the worker has looked for savings that often in a row, with nothing under way."""
        temporal = await Client.connect(self._sandbox.temporal.address)
        while True:
            await until(self._is_idle)
            decided, earlier = len(self._witness.decisions), await _searches(temporal)
            seen = set(earlier)
            while self._is_idle() and len(self._witness.decisions) == decided:
                if len(seen - earlier) > searches:
                    return
                await asyncio.sleep(1)
                seen |= await _searches(temporal)

    def _is_idle(self) -> bool:
        return is_idle(self._witness)

    def _claim(self, name: str, plan: str) -> Json:
        class_ref = self._pool["spec"]["template"]["spec"]["nodeClassRef"]
        spec = {
            "nodeClassRef": class_ref,
            "requirements": [{"key": names.INSTANCE_TYPE, "operator": "In", "values": [plan]}],
        }
        claim = manifest(f"{names.KARPENTER}/v1", "NodeClaim", name, spec)
        claim["metadata"]["labels"] = {names.NODE_POOL: self._pool["metadata"]["name"]}
        return claim

    async def _cordon(self, closed: bool) -> None:
        for claim in list(self._witness.claims.values()):
            await self._kube.patch("Node", claim.status.node_name, {"spec": {"unschedulable": closed}})

    async def _bind(self, app: str, nodes: list[str]) -> None:
        while len(pods := await self._kube.list("Pod", "default", labels=f"app={app}")) < len(nodes):
            await asyncio.sleep(0.1)
        for pod, node in zip(pods, nodes, strict=True):
            name = pod["metadata"]["name"]
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
            await self._kube.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)


def hourly_price(sandbox: Sandbox) -> float:
    """Of the machines that Linode bills for, leaving out the one that the sandbox starts with."""
    machines = sandbox.linode.instances.values()
    return sum(CATALOG.hourly_price(each.type) or 0 for each in machines if each.label != sandbox.system_node)


def is_idle(witness: Witness) -> bool:
    claims = witness.claims.values()
    return all(each.initialized and not each.leaving and names.DECISION not in each.annotations for each in claims)


async def until(check: Callable[[], bool]) -> None:
    while not check():
        await asyncio.sleep(0.2)


async def _searches(temporal: Client) -> set[tuple[str, int]]:
    history = await temporal.get_workflow_handle("scheduling").fetch_history()
    return {
        (history.run_id, event.event_id)
        for event in history.events
        if event.activity_task_scheduled_event_attributes.activity_type.name == "find_disruption"
    }
