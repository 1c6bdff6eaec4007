"""A sandbox with workers on it, and the handles by which faults and the load act on the two."""

import asyncio
import json
import sys
import time
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from sandbox.kube import KubeError
from sandbox.machines import Boot
from sandbox.worker_process import WorkerProcess
from tests.support.world import SHORT_WAITS

LINODE_TIMEOUT_SECONDS = 3
SETTLE_SECONDS = 6
# Tenon's settling time begins when its client has given up.
PROMISED_SECONDS = LINODE_TIMEOUT_SECONDS + SETTLE_SECONDS
# After three machines in vain. The first stop lasts a thirty-second of `breaker_hold`.
FIRST_STOP_SECONDS = 30
WAITS = {
    **SHORT_WAITS,
    "settle": f"{SETTLE_SECONDS}s",
    "status_period": "2s",
    "orphan_settle": "3s",
    "minimum_drain": "1s",
    "avoid_plan": "5s",
    "breaker_hold": f"{32 * FIRST_STOP_SECONDS}s",
    "launch_deadline": "1m",
    "registration_deadline": "15s",
    "opening_hold": "10s",
    "landing": "2s",
}
RPC_TIMEOUT = timedelta(seconds=10)
_PATIENCE_SECONDS = 180


class Stage:
    def __init__(self, sandbox, proxy, recorder, directory, variant, settings):
        self.sandbox, self.kube, self.linode, self.proxy = sandbox, sandbox.kube, sandbox.linode, proxy
        self.recorder, self.variant = recorder, variant
        self.never_joining = []
        """Conditions on a new pool or plain Linode. If one holds, the machine never joins."""
        sandbox.machines.boot_for = self._boot_for
        self.log = directory / "worker.log"
        self.workers, self.crashes = [], []
        self.taken = set()
        """The Nodes whose machines were deleted from outside."""
        self.histories = {}
        self.turns = defaultdict(asyncio.Lock)
        """Faults overlap freely, but two that start and stop the same process take turns."""
        self._diary, self._began = directory / "diary.log", time.monotonic()
        self._settings = {
            "TENON_TIMING": ",".join(f"{name}={wait}" for name, wait in WAITS.items()),
            "LINODE_CLIENT_TIMEOUT": str(LINODE_TIMEOUT_SECONDS),
            "KUBECONFIG": str(proxy.kubeconfig),
            "LOG_LEVEL": "debug",
            **variant.settings,
            **settings,
        }
        self._temporal = None

    def _boot_for(self, machine):
        return Boot(join_seconds=None) if any(dooms(machine) for dooms in self.never_joining) else None

    def note(self, text):
        with self._diary.open("a") as diary:
            diary.write(f"{time.strftime('%H:%M:%S', time.gmtime())} {time.monotonic() - self._began:5.1f} {text}\n")

    def spawn_worker(self):
        self.workers.append(WorkerProcess(self.sandbox, self.log, self._settings))
        return self.workers[-1]

    def kill(self, *workers):
        for worker in workers:
            if (code := worker.process.poll()) is not None:
                self.crashes.append(f"a worker ended by itself, with status {code}")
            worker.kill()
            self.workers.remove(worker)

    async def temporal(self):
        self._temporal = self._temporal or await Client.connect(self.sandbox.temporal.address)
        return self._temporal

    async def running_workflows(self):
        listing = (await self.temporal()).list_workflows("ExecutionStatus = 'Running'", rpc_timeout=RPC_TIMEOUT)
        return sorted([each.id async for each in listing])

    async def save_histories(self):
        """Of every run, open or closed. Called before a wipe too."""
        temporal = await self.temporal()
        for each in [each async for each in temporal.list_workflows(rpc_timeout=RPC_TIMEOUT)]:
            handle = temporal.get_workflow_handle(each.id, run_id=each.run_id)
            self.histories[each.id, each.run_id] = await handle.fetch_history(rpc_timeout=RPC_TIMEOUT)

    async def tenon(self, *arguments):
        """The command's JSON output, or {} if it failed."""
        with (self.log.parent / "commands.log").open("ab") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "worker", *arguments, "-o", "json"),
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=self.sandbox.env,
            )
        try:
            output, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        return json.loads(output) if process.returncode == 0 else {}


async def insisting(call):
    """Repeats a call through whatever outage is going on."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return await call()
        except (KubeError, RPCError):
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.3)


async def within(seconds, condition):
    """Whether the condition came to hold."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.02)
    return True
