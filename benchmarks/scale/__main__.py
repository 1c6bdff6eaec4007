"""One worker with default waits, end to end on the sandbox: a burst, and a cluster that grows to full size.

python -m benchmarks.scale [burst | size] [--burst-nodes N] [--sizes N...] [--idle-seconds S]
"""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scale.burst import burst
from benchmarks.scale.idling import Idling, idle
from benchmarks.scale.load import apply_pool, grow_to
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.worker_process import WorkerProcess

LONGEST_BURST_SECONDS = 30
MOST_CALLS_PER_NODE = 5
MOST_MEGABYTES = 400
MOST_CORE_SHARE = 0.05
MOST_SLOWDOWN = 2
# The standard tier's 250 would leave no room for the new pods' nodes.
_NODE_CAP = 500


@asynccontextmanager
async def stage() -> AsyncIterator[tuple[Sandbox, WorkerProcess]]:
    with TemporaryDirectory() as directory:
        async with Sandbox(SandboxOptions(Path(directory) / "sandbox", join_seconds=3)) as sandbox:
            sandbox.linode.node_cap = _NODE_CAP
            worker = WorkerProcess(sandbox, Path(directory) / "worker.log", {"MAX_NODES": str(_NODE_CAP)})
            try:
                await apply_pool(sandbox)
                await worker.until_ready()
                yield sandbox, worker
            finally:
                worker.kill()


async def run_burst(nodes: int) -> bool:
    async with stage() as (sandbox, _):
        found = await burst(sandbox, nodes)
    per_node = found.calls.total() / nodes
    print(
        f"{nodes} nodes: last create call after {found.seconds_to_last_create:.1f} s (at most {LONGEST_BURST_SECONDS})"
    )
    print(f"{per_node:.2f} Linode calls a node (at most {MOST_CALLS_PER_NODE}), {found.throttled} throttled")
    print(", ".join(f"{count} {operation}" for operation, count in found.calls.most_common()))
    return (
        found.seconds_to_last_create <= LONGEST_BURST_SECONDS
        and per_node <= MOST_CALLS_PER_NODE
        and not found.throttled
    )


async def run_sizes(sizes: Sequence[int], idle_seconds: float) -> bool:
    rows: list[Idling] = []
    print(f"{'nodes':>6}{'pods':>7}{'peak MB':>9}{'of a core':>11}{'node events':>13}{'to create':>11}{'at worst':>10}")
    async with stage() as (sandbox, worker):
        for nodes in (0, *sizes):
            await grow_to(sandbox, nodes)
            # The full time covers one search for savings, which only the largest cluster makes a matter of note.
            row = await idle(sandbox, worker.process.pid, nodes, idle_seconds / (1 if nodes == max(sizes) else 10))
            rows.append(row)
            print(
                f"{row.nodes:6}{row.pods:7}{row.peak_megabytes:9.0f}{row.core_share:11.1%}{row.new_events:13}"
                f"{row.seconds_to_create:10.2f}s{row.most_seconds_to_create:9.2f}s",
                flush=True,
            )
    empty, small, full = rows[0], rows[1], rows[-1]
    slowdown = full.seconds_to_create / empty.seconds_to_create
    growth = {
        "memory": _growth(empty.peak_megabytes, small.peak_megabytes, full.peak_megabytes, noise=10),
        "idle time": _growth(empty.core_share, small.core_share, full.core_share, noise=0.005),
        "time to create": _growth(empty.seconds_to_create, small.seconds_to_create, full.seconds_to_create, noise=0.1),
    }
    print(f"a new pod waits {slowdown:.2f} times as long as on an empty cluster (at most {MOST_SLOWDOWN})")
    print(
        f"{full.nodes / small.nodes:.0f} times the nodes, above the empty cluster: "
        + ", ".join(f"{name} x{by:.1f}" for name, by in growth.items())
    )
    return (
        full.peak_megabytes < MOST_MEGABYTES
        and full.core_share < MOST_CORE_SHARE
        and not full.new_events
        and slowdown <= MOST_SLOWDOWN
        and max(growth.values()) <= full.nodes / small.nodes
    )


def _growth(empty: float, small: float, full: float, *, noise: float) -> float:
    """Of what the nodes add, since the fixed cost would hide any growth. Less than `noise` cannot be told from it."""
    return (full - empty) / max(small - empty, noise)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["burst", "size"])
    parser.add_argument("--burst-nodes", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[25, 250], help="multiples of 5")
    parser.add_argument("--idle-seconds", type=float, default=300)
    arguments = parser.parse_args()
    met = arguments.part == "size" or asyncio.run(run_burst(arguments.burst_nodes))
    if arguments.part != "burst":
        met &= asyncio.run(run_sizes(sorted(arguments.sizes), arguments.idle_seconds))
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
