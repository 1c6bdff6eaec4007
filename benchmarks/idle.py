"""What an idle cluster costs in Temporal, and how soon it still reacts, with every setting at its default.

python -m benchmarks.idle [--minutes N] [--settle SECONDS] [--commit COMMIT]

1. Counts the activities and timers that all workflows start while a few nodes serve their pods and nothing changes.
2. Lets a scheduled budget hold a drifted node, and times from the end of that freeze to the start of the disruption.
3. Kills the leader of two workers, creates a pod at that moment, and times until Linode gets the create call.
"""

import argparse
import asyncio
import math
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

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
_COUNTED = {
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED: "activities",
    EventType.EVENT_TYPE_TIMER_STARTED: "timers",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: "signals",
}
_COLUMNS = tuple(_COUNTED.values())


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


async def count_events(client: Client, since: datetime, until: datetime) -> dict[str, Counter[str]]:
    """Counts by kind of workflow. Temporal lists every run, so those closed by continue-as-new are included."""
    counts: dict[str, Counter[str]] = {}
    async for run in client.list_workflows():
        of_kind = counts.setdefault(run.id.partition("/")[0], Counter())
        async for event in client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events():
            if since <= event.event_time.ToDatetime(UTC) < until:
                of_kind.update(_counted_as(event))
    return counts


def _counted_as(event: HistoryEvent) -> dict[str, int]:
    if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
        # Retries leave no events of their own.
        return {"activities": event.activity_task_started_event_attributes.attempt - 1}
    if event.marker_recorded_event_attributes.marker_name == "core_local_activity":
        return {"activities": 1}
    return {_COUNTED[event.event_type]: 1} if event.event_type in _COUNTED else {}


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


def show_rates(counts: dict[str, Counter[str]], minutes: float) -> float:
    """Prints the table, and returns the activities and timers a minute of all workflows together."""
    total = sum(counts.values(), Counter[str]())
    print(f"{'a minute':14}" + "".join(f"{column:>12}" for column in _COLUMNS))
    for name, row in (*sorted(counts.items()), ("all", total)):
        print(f"{name:14}" + "".join(f"{row[column] / minutes:12.1f}" for column in _COLUMNS))
    return (total["activities"] + total["timers"]) / minutes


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
            since = datetime.now(UTC)
            await asyncio.sleep(60 * minutes)
            until = datetime.now(UTC)
            to_disrupt = await time_a_budget_opening(sandbox, client)
            # Counted only now, because Temporal lists a new run a moment after it has begun.
            rate = show_rates(await count_events(client, since, until), minutes)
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
