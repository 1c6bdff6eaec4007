"""How long `tenon history --since 1h` takes with 2,000 past nodes, over the time that it takes with 200.

Temporal's clock cannot be set back, so every past node here lies inside the hour, and the command prints them all.
That is its worst case: a node that ended before the period is not even listed.
"""

import asyncio
import json
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client

from activities import contract
from activities.contract import Records, as_memo, claim_workflow_id
from domain.apis.records import Bill, Event, EventKind
from sandbox.cluster import Sandbox, SandboxOptions

_SIZES = (200, 2000)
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


async def seconds_for_history(sandbox: Sandbox, nodes: int) -> float:
    began = time.monotonic()
    command = (sys.executable, "-m", "worker", "history", "--since", "1h", "-o", "json")
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, env={**os.environ, **sandbox.env}
    )
    output, _ = await process.communicate()
    seconds = time.monotonic() - began
    if len({each["object"] for each in json.loads(output)["events"]}) != nodes:
        raise SystemExit(f"tenon history did not show all {nodes} nodes")
    return seconds


async def run(directory: Path) -> list[float]:
    async with Sandbox(SandboxOptions(directory / "sandbox")) as sandbox:
        client, made, times = await Client.connect(sandbox.temporal.address), 0, []
        for size in _SIZES:
            for first in range(made, size, _AT_ONCE):
                await asyncio.gather(*(add_past_node(client, each + 1) for each in range(first, first + _AT_ONCE)))
            made = size
            while (await client.count_workflows("ExecutionStatus = 'Terminated'")).count < size:
                await asyncio.sleep(0.5)
            times.append(min([await seconds_for_history(sandbox, size) for _ in range(_REPEATS)]))
            print(f"{size:5} past nodes: {times[-1]:.2f} s", flush=True)
        return times


def main() -> int:
    with TemporaryDirectory() as directory:
        few, many = asyncio.run(run(Path(directory)))
    print(f"{_SIZES[1]} over {_SIZES[0]}: {many / few:.2f} (at most {_MOST_RATIO})")
    return int(many / few > _MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
