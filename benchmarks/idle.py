"""What an idle cluster costs in Temporal, and how soon it still reacts, with every setting at its default.

python -m benchmarks.idle [--minutes N] [--settle SECONDS] [--commit COMMIT]

1. Counts Temporal Cloud's billable actions while a few nodes serve their pods and nothing changes.
2. Counts them while one more node is bought for a pod, and removed once it is empty.
3. Lets a scheduled budget hold a drifted node, and times from the end of that freeze to the start of the disruption.
4. Kills the leader of two workers, creates a pod at that moment, and times until Linode gets the create call.
"""

import argparse
import asyncio
import math
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from temporalio.client import Client

from benchmarks.actions import Reading, count_actions, show
from benchmarks.scale.load import apply_pool, deployment, until_settled
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.commits import UnpackedCommit
from sandbox.errors import SandboxError
from sandbox.worker_process import WorkerProcess

MOST_PER_MINUTE = 5
MOST_SECONDS_TO_DISRUPT = 60
MOST_SECONDS_TO_TAKE_OVER = 30
_NODES = 3
# Long enough for the wake-ups that the drift itself causes to be over before the freeze ends.
_HELD = timedelta(seconds=45)
_GIVE_UP_SECONDS = 180
# A guess at how long LKE takes. It counts, because Tenon plans every 10 s while a pod waits.
_JOIN_SECONDS = 120
_MINUTES_A_MONTH = 730 * 60


@asynccontextmanager
async def serving_cluster(
    sandbox: Sandbox, log: Path, settings: Mapping[str, str], *, replicas: int
) -> AsyncIterator[list[WorkerProcess]]:
    workers = [WorkerProcess(sandbox, log, settings) for _ in range(replicas)]
    try:
        await apply_pool(sandbox)
        for worker in workers:
            await worker.until_ready()
        # Three pods fill a node, so there is nothing to consolidate.
        await sandbox.kube.apply(deployment("web", 3 * _NODES, cpu="1"))
        await until_settled(sandbox, _NODES)
        yield workers
    finally:
        for worker in workers:
            worker.kill()


async def buy_and_remove_a_node(sandbox: Sandbox) -> None:
    usual_boot = sandbox.machines.boot
    sandbox.machines.boot = replace(usual_boot, join_seconds=_JOIN_SECONDS)
    await sandbox.kube.apply(deployment("brief", 1, cpu="3"))
    await until_settled(sandbox, _NODES + 1)
    sandbox.machines.boot = usual_boot
    await sandbox.kube.delete("Deployment", "brief", "default")
    await until_settled(sandbox, _NODES)
    # For the wake-ups that the removal causes.
    await asyncio.sleep(15)


async def time_a_budget_opening(sandbox: Sandbox, client: Client) -> float:
    """Returns the seconds from the end of a freeze to the first disruption, which is negative if it did not hold."""
    now = datetime.now(UTC)
    begins = now.replace(second=0, microsecond=0)
    minutes = math.ceil((now + _HELD - begins) / timedelta(minutes=1))
    opens = begins + timedelta(minutes=minutes)
    freeze = {"nodes": "0", "schedule": f"{begins.minute} {begins.hour} * * *", "duration": f"{minutes}m"}
    await sandbox.kube.patch("NodePool", "default", {"spec": {"disruption": {"budgets": [{"nodes": "1"}, freeze]}}})
    await asyncio.sleep((opens - _HELD - now).total_seconds())
    await sandbox.kube.patch("NodePool", "default", {"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}})
    with suppress(TimeoutError):
        async with asyncio.timeout(_HELD.total_seconds() + _GIVE_UP_SECONDS):
            while not (starts := await _disruptions_begun(client, since=now)):
                await asyncio.sleep(1)
            return (min(starts) - opens).total_seconds()
    return math.inf


async def _disruptions_begun(client: Client, since: datetime) -> list[datetime]:
    runs = client.list_workflows("WorkflowId STARTS_WITH 'disruption/'")
    return [run.start_time async for run in runs if run.start_time >= since]


async def time_a_takeover(sandbox: Sandbox, workers: list[WorkerProcess]) -> float:
    async with asyncio.timeout(_GIVE_UP_SECONDS):
        while len(leaders := [worker for worker in workers if await _leads(worker)]) != 1:
            await asyncio.sleep(1)
    earlier, killed_at = len(sandbox.linode.calls("create_pool")), time.time()
    leaders[0].kill()
    await sandbox.kube.apply(deployment("new", 1, cpu="3"))
    with suppress(TimeoutError):
        async with asyncio.timeout(_GIVE_UP_SECONDS):
            while not (calls := sandbox.linode.calls("create_pool")[earlier:]):
                await asyncio.sleep(0.25)
            return calls[0].at - killed_at
    return math.inf


async def _leads(worker: WorkerProcess) -> bool:
    """Asks the metrics and not the Lease, so that 0.1.0, which has no Lease, can be measured too."""
    async with aiohttp.request("GET", worker.metrics_url, raise_for_status=True) as reply:
        return "tenon_reporter 1.0" in (await reply.text()).splitlines()


async def show_costs(client: Client, began: Reading, idled: Reading, node_gone: Reading) -> float:
    """Prints the actions, and returns the activities and timers a minute of the idle cluster."""
    minutes = (idled.at - began.at) / timedelta(minutes=1)
    node_minutes = (node_gone.at - idled.at) / timedelta(minutes=1)
    idle = show(f"{minutes:.1f} idle minutes", await count_actions(client, began, idled))
    with_node = show(f"one node, {node_minutes:.1f} minutes", await count_actions(client, idled, node_gone))
    rate = idle.total() / minutes
    print(f"Actions in an idle month: {rate * _MINUTES_A_MONTH:,.0f} ({rate:.1f} a minute)")
    print(f"Actions for one node, beyond the idle rate: {with_node.total() - rate * node_minutes:.0f}")
    return (idle["activities"] + idle["timers"]) / minutes


def judge(what: str, measured: float, most: float) -> bool:
    met = 0 <= measured <= most
    print(f"{what}: {measured:.1f} (target 0 to {most}: {'met' if met else 'MISSED'})", flush=True)
    return met


async def run(minutes: float, settle: float, settings: Mapping[str, str], directory: Path) -> bool:
    log = directory / "worker.log"
    async with Sandbox(SandboxOptions(directory / "sandbox", join_seconds=1), report=print) as sandbox:
        async with serving_cluster(sandbox, log, settings, replicas=1):
            client = await Client.connect(sandbox.temporal.address)
            print(f"{_NODES} nodes serve. Settling for {settle:g} s, then counting for {minutes:g} min...", flush=True)
            await asyncio.sleep(settle)
            began = await Reading.take(sandbox.temporal.metrics_url)
            await asyncio.sleep(60 * minutes)
            idled = await Reading.take(sandbox.temporal.metrics_url)
            await buy_and_remove_a_node(sandbox)
            node_gone = await Reading.take(sandbox.temporal.metrics_url)
            to_disrupt = await time_a_budget_opening(sandbox, client)
            # Counted only now, because Temporal lists a new run a moment after it has begun.
            rate = await show_costs(client, began, idled, node_gone)
        met = judge("Activities and timers a minute", rate, MOST_PER_MINUTE)
        met &= judge("Seconds from a budget's opening to the disruption", to_disrupt, MOST_SECONDS_TO_DISRUPT)
        await sandbox.reset()
        async with serving_cluster(sandbox, log, settings, replicas=2) as workers:
            to_create = await time_a_takeover(sandbox, workers)
        return judge("Seconds from killing the leader to a create call", to_create, MOST_SECONDS_TO_TAKE_OVER) and met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=5, metavar="N", help="how long to count (default 5)")
    parser.add_argument("--settle", type=float, default=60, metavar="SECONDS", help="wait before that (default 60)")
    parser.add_argument("--commit", help="run the worker of this commit, such as 3561c81 for release 0.1.0")
    arguments = parser.parse_args()
    if arguments.minutes <= 0 or arguments.settle < 0:
        parser.error("--minutes must be above 0, and --settle at least 0")
    with TemporaryDirectory() as name:
        directory = Path(name)
        try:
            settings = UnpackedCommit.unpack(arguments.commit, directory / "code").settings if arguments.commit else {}
        except SandboxError as error:
            parser.error(str(error))
        return int(not asyncio.run(run(arguments.minutes, arguments.settle, settings, directory)))


if __name__ == "__main__":
    sys.exit(main())
