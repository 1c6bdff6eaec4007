"""How long after a lone pod turns unschedulable its create call reaches Linode, with every setting at its default.

python -m benchmarks.launch_latency [--pods N]
"""

import argparse
import asyncio
import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from domain.state.timing import Timing
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.worker_process import WorkerProcess
from worker.cli.demo.manifests import NODE_CLASS, NODE_POOL

TARGET_SECONDS = 3.0
_GIVE_UP_SECONDS = 120


async def measure(sandbox: Sandbox, name: str) -> float:
    """Each pod fills the smallest plan that holds it, so the next needs a node of its own."""
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": "1500m"}}}
    metadata = {"name": name, "namespace": "default"}
    earlier_calls = len(sandbox.linode.calls("create_pool"))
    # From before the pod exists, which can only overstate the time from its turning unschedulable.
    began = time.time()
    await sandbox.kube.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}
    )
    async with asyncio.timeout(_GIVE_UP_SECONDS):
        while not _is_running(await sandbox.kube.get("Pod", name, "default")):
            await asyncio.sleep(0.25)
    [call] = sandbox.linode.calls("create_pool")[earlier_calls:]
    return call.at - began


def _is_running(pod: dict[str, Any] | None) -> bool:
    return pod is not None and pod["status"].get("phase") == "Running"


async def run(pods: int, directory: Path) -> list[float]:
    async with Sandbox(SandboxOptions(directory / "sandbox", join_seconds=1), report=print) as sandbox:
        worker = WorkerProcess(sandbox, directory / "worker.log")
        try:
            await sandbox.kube.apply(NODE_CLASS)
            await sandbox.kube.apply(NODE_POOL)
            await worker.until_ready()
            rng, delays = random.Random(1), []
            for number in range(pods):
                # So that pods arrive at every point of the periodic rounds.
                await asyncio.sleep(rng.uniform(1, 6))
                delays.append(await measure(sandbox, f"lone-{number}"))
            return delays
        finally:
            worker.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pods", type=int, default=15)
    with TemporaryDirectory() as directory:
        delays = asyncio.run(run(parser.parse_args().pods, Path(directory)))
    window = Timing().batch_idle.total_seconds()
    for label, seconds in (("median", statistics.median(delays)), ("worst", max(delays))):
        print(f"{label:6} {seconds:.2f} s, {seconds / window:.2f} times the batch window")
    print(f"target {TARGET_SECONDS:.2f} s for each of {len(delays)} pods")
    return 0 if max(delays) <= TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
