"""How long `tenon history --since 1h` takes with 2,000 past nodes, over the time that it takes with 200.

In both cases 20 more nodes have come and gone within the hour. Temporal's clock cannot be set back, so the past nodes'
times are moved a day back in its database. The time for `--since 2d`, which prints them all, is shown too.
"""

import asyncio
import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client
from temporalio.service import PayloadLimitsConfig

from activities import contract
from activities.contract import Records, as_memo, claim_workflow_id
from domain.apis.records import Bill, Event, EventKind
from sandbox.cluster import Sandbox, SandboxOptions

_SIZES = (200, 2000)
_RECENT = 20
_ENDED = "ExecutionStatus = 'Terminated'"
_MOST_RATIO = 2.0
_REPEATS = 3
_AT_ONCE = 20
_LIFE = (EventKind.REQUEST, EventKind.PURCHASE, EventKind.READY, EventKind.DRAIN, EventKind.DRAIN, EventKind.REMOVAL)


async def add_past_node(client: Client, number: int) -> None:
    """Leaves a closed run with the memo that a node with ten pods leaves."""
    name, now = f"default-{number:05}", datetime.now(UTC)
    about = {"time": now, "object": claim_workflow_id(name), "nodes": (name, f"lke1001-{number}-59c53aef0000")}
    about |= {"node_pools": ("default",), "message": "Underutilized: replace 2 x g6-standard-2 with g6-standard-4"}
    pods = [f"default/web-7d9c5b6f4-{number:03}{each:02}" for each in range(10)]
    events = [Event.model_validate({**about, "kind": kind}) for kind in _LIFE]
    events.append(Event.model_validate({**about, "kind": EventKind.EVICTION, "pods": pods}))
    bill = Bill(instance=number, instance_type="g6-standard-2", hourly_price=0.036, start=now, end=now)
    memo = as_memo(Records(events=tuple(events), bills=(bill,)))
    run = await client.start_workflow(contract.NODE_CLAIM, id=claim_workflow_id(name), task_queue="none", memo=memo)
    await run.terminate()


async def add_nodes(sandbox: Sandbox, numbers: range) -> None:
    limits = PayloadLimitsConfig(memo_warn_size=0)
    client = await Client.connect(sandbox.temporal.address, payload_limits=limits)
    ended = (await client.count_workflows(_ENDED)).count + len(numbers)
    for first in range(0, len(numbers), _AT_ONCE):
        await asyncio.gather(*(add_past_node(client, each) for each in numbers[first : first + _AT_ONCE]))
    while (await client.count_workflows(_ENDED)).count < ended:
        await asyncio.sleep(0.5)


async def move_a_day_back(sandbox: Sandbox) -> None:
    await sandbox.temporal.stop()
    [database] = sandbox.options.directory.rglob("temporal.db")
    moved = (f"{name} = date({name}, '-1 day') || substr({name}, 11)" for name in ("start_time", "close_time"))
    with closing(sqlite3.connect(database)) as connection, connection:
        recent = "close_time > datetime('now', '-1 hour')"
        connection.execute(f"UPDATE executions_visibility SET {', '.join(moved)} WHERE {recent}")
    await sandbox.temporal.start()


async def seconds_for_history(sandbox: Sandbox, period: str, nodes: int) -> float:
    began = time.monotonic()
    command = (sys.executable, "-m", "worker", "history", "--since", period, "-o", "json")
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, env={**os.environ, **sandbox.env}
    )
    output, _ = await process.communicate()
    seconds = time.monotonic() - began
    if (shown := len({each["object"] for each in json.loads(output)["events"]})) != nodes:
        raise SystemExit(f"tenon history --since {period} showed {shown} nodes, and not {nodes}")
    return seconds


async def run(directory: Path) -> list[float]:
    async with Sandbox(SandboxOptions(directory / "sandbox")) as sandbox:
        made, times = 0, []
        for size in _SIZES:
            await add_nodes(sandbox, range(made + 1, size + 1))
            await move_a_day_back(sandbox)
            await add_nodes(sandbox, range(size + 1, (made := size + _RECENT) + 1))
            times.append(min([await seconds_for_history(sandbox, "1h", _RECENT) for _ in range(_REPEATS)]))
            whole = await seconds_for_history(sandbox, "2d", made)
            print(f"{size:5} past nodes: {times[-1]:.2f} s for the hour, {whole:.2f} s for all of them", flush=True)
        return times


def main() -> int:
    with TemporaryDirectory() as directory:
        few, many = asyncio.run(run(Path(directory)))
    print(f"{_SIZES[1]} over {_SIZES[0]}: {many / few:.2f} (at most {_MOST_RATIO})")
    return int(many / few > _MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
