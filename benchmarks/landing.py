"""Whether pods land as planned under the real kube-scheduler, with every setting at its default.

python -m benchmarks.landing [--seeds N...] [--stagger SECONDS...] [--workers N] [-f FILE...]

FILE is a `v1/List` of a NodePool, its class, DaemonSets and Deployments, to run in place of the seeded workloads.
"""

import argparse
import asyncio
import itertools
import json
import random
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.workloads import generate, manifests
from domain.apis.meta import Json
from sandbox import baseline
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.linode import Instance, Pool
from sandbox.machines import Boot
from sandbox.worker_process import WorkerProcess

LEAST_LANDED = 0.97
MOST_BILL = 1.10
_WORKLOADS = (("services", 200), ("jobs", 100))
_JOIN_SECONDS = 15
_GIVE_UP_SECONDS = 300
_DAEMON_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Landing:
    pods: int
    # On the first wave of nodes.
    landed: int
    first_wave: int
    later_nodes: int
    daemon_pods_left_out: int
    # Of every node that was bought, by the hour.
    bill: float


async def land(sandbox: Sandbox, objects: list[Json], stagger: float, replicas: int, log: Path) -> Landing:
    """Each machine takes up to `stagger` seconds longer to join than the quickest could."""
    chance, boot = random.Random(1), sandbox.machines.boot
    bought: list[Pool | Instance] = []

    def boot_for(pool: Pool | Instance) -> Boot:
        bought.append(pool)
        return replace(boot, join_seconds=_JOIN_SECONDS + chance.uniform(0, stagger))

    sandbox.machines.boot_for = boot_for
    deployments = [each for each in objects if each["kind"] == "Deployment"]
    workers = [WorkerProcess(sandbox, log) for _ in range(replicas)]
    try:
        for each in objects:
            if each not in deployments:
                await sandbox.kube.apply(each)
        for worker in workers:
            await worker.until_ready()
        for each in deployments:
            await sandbox.kube.apply(each)
        pods = await _running_pods(sandbox, sum(each["spec"].get("replicas", 1) for each in deployments))
        left_out = await _daemon_pods_left_out(sandbox)
    finally:
        for worker in workers:
            worker.kill()
    first = _first_wave(await sandbox.kube.list("NodeClaim"), pods)
    landed = sum(pod["spec"]["nodeName"] in first for pod in pods)
    bill = sum(sandbox.linode.plans[pool.type].price.hourly for pool in bought)
    return Landing(len(pods), landed, len(first), len(bought) - len(first), left_out, bill)


def _first_wave(claims: list[Json], pods: list[Json]) -> list[str]:
    """The nodes that were claimed before any pod was bound, and so cannot be making up for one that missed."""
    bindings = [each for pod in pods for each in pod["status"]["conditions"] if each["type"] == "PodScheduled"]
    earliest = min(each["lastTransitionTime"] for each in bindings)
    return [
        claim.get("status", {}).get("nodeName", "")
        for claim in claims
        if claim["metadata"]["creationTimestamp"] < earliest
    ]


async def _running_pods(sandbox: Sandbox, count: int) -> list[Json]:
    async with asyncio.timeout(_GIVE_UP_SECONDS):
        while True:
            await asyncio.sleep(2)
            pods = [pod for pod in await sandbox.kube.list("Pod", fields="status.phase=Running") if not _is_daemon(pod)]
            if len(pods) >= count:
                return pods


async def _daemon_pods_left_out(sandbox: Sandbox) -> int:
    left_out: list[Json] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(_DAEMON_PATIENCE_SECONDS):
            while left_out := list(filter(_is_daemon, await sandbox.kube.list("Pod", fields="spec.nodeName="))):
                await asyncio.sleep(1)
    return len(left_out)


def _is_daemon(pod: Json) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))


def planned_price(objects: list[Json], region: str) -> float:
    command = [sys.executable, "-P", "-m", "worker", "plan", "-f", "-", "-o", "json", "--region", region]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    plan = subprocess.run(command, input=listing, stdout=subprocess.PIPE, text=True, check=True)
    return float(json.loads(plan.stdout)["totalHourlyPrice"]["after"])


async def run(workloads: dict[str, list[Json]], staggers: list[float], replicas: int, directory: Path) -> bool:
    options, met = SandboxOptions(directory / "sandbox"), True
    print(f"{'workload':22}{'stagger':>8}{'landed':>9}{'nodes':>7}{'bill':>7}{'/plan':>7}{'/bare':>7}{'daemons':>9}")
    async with Sandbox(options) as sandbox:
        for (name, objects), stagger in itertools.product(workloads.items(), staggers):
            bare = await asyncio.to_thread(planned_price, objects, options.region)
            plan = await asyncio.to_thread(planned_price, [*objects, *baseline.daemon_sets()], options.region)
            found = await land(sandbox, objects, stagger, replicas, directory / "worker.log")
            print(
                f"{name:22}{stagger:7.0f}s{f'{found.landed}/{found.pods}':>9}"
                f"{f'{found.first_wave}+{found.later_nodes}':>7}{found.bill:7.3f}{found.bill / plan:7.3f}"
                f"{found.bill / bare:7.3f}{found.daemon_pods_left_out:9}",
                flush=True,
            )
            met &= found.landed >= LEAST_LANDED * found.pods and found.bill <= MOST_BILL * plan
            await sandbox.reset()
    print("/plan is against `tenon plan` with LKE's own DaemonSets added, /bare without them.")
    print(f"daemons: DaemonSet pods left without room. Targets: {LEAST_LANDED:.0%} landed, /plan {MOST_BILL:.2f}.")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-f", dest="files", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--stagger", type=float, nargs="+", default=[0, 20])
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="replicas to run; the chart runs 2")
    arguments = parser.parse_args()
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    workloads = {file.stem: yaml.safe_load(file.read_bytes())["items"] for file in arguments.files} or {
        f"{profile}-{pods}-{seed}": manifests(generate(profile, pods, seed), "open")
        for (profile, pods), seed in itertools.product(_WORKLOADS, arguments.seeds)
    }
    with TemporaryDirectory() as directory:
        return int(not asyncio.run(run(workloads, arguments.stagger, arguments.workers, Path(directory))))


if __name__ == "__main__":
    sys.exit(main())
