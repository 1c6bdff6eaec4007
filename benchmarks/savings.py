"""`tenon savings` on 250 fixed nodes and 5,000 pods, over `tenon plan` for the same pods and NodePool from no nodes."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import generate, manifests, pod_of
from domain.apis import names
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.quantity import format_resources
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import recorded_types

_NODES, _PODS, _LKE_POOLS = 250, 5000, 5
_POOL_ID = "lke.linode.com/pool-id"
# Dedicated CPUs cost a second plan, for what shared CPUs would save.
_INSTANCE_TYPES = ("g6-standard-16", "g6-dedicated-32")
_MOST_RATIO = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.savings", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    ratios = []
    print(f"{'fixed nodes':17}{'seed':>5}{'plan':>8}{'savings':>9}{'ratio':>7}{'blockers':>10}")
    for seed in parser.parse_args().seeds:
        for instance_type in _INSTANCE_TYPES:
            pending, running = clusters(instance_type, seed)
            with tempfile.TemporaryDirectory() as folder:
                node_pool = str(Path(folder, "pool.yaml"))
                estimating, estimate = _timed(running, "savings", "--write-node-pool", node_pool)
                planning, _ = _timed(pending, "plan", "-f", node_pool)
            ratios.append(estimating / planning)
            times = f"{planning:7.1f}s{estimating:8.1f}s{ratios[-1]:7.2f}"
            print(f"{instance_type:17}{seed:5}{times}{len(estimate['blockers']):10}", flush=True)
    print(f"savings over plan: {max(ratios):.2f} at worst (at most {_MOST_RATIO})")
    return int(max(ratios) > _MOST_RATIO)


def clusters(instance_type: str, seed: int) -> tuple[list[Json], list[Json]]:
    """Returns the pods as pending, and dealt out over the fixed nodes, where a few of them block a move."""
    apps = generate("services", _PODS, seed)
    pods = [
        {"apiVersion": "v1", "kind": "Pod", **pod.model_dump(mode="json", by_alias=True, exclude_defaults=True)}
        for pod in (pod_of(app, number) for app in apps for number in range(app.replicas))
    ]
    nodes, running = _nodes(instance_type), []
    for at, pod in enumerate(random.Random(seed).sample(pods, len(pods))):
        node = nodes[at % _NODES]["metadata"]
        spec = {**pod["spec"], "nodeName": node["name"]}
        if at < _LKE_POOLS:
            spec["nodeSelector"] = {_POOL_ID: node["labels"][_POOL_ID]}
        running.append({**pod, "spec": spec, "status": {"phase": "Running"}})
    _, _, daemon_set = manifests([], "open")
    return [daemon_set, *pods], [daemon_set, *nodes, *running]


def _nodes(instance_type: str) -> list[Json]:
    types = Catalog(recorded_types()).instance_types(LinodeNodeClass())
    chosen = next(each for each in types if each.name == instance_type)
    status = {
        "capacity": format_resources(chosen.capacity),
        "allocatable": format_resources(chosen.allocatable),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = [{names.INSTANCE_TYPE: instance_type, _POOL_ID: str(at % _LKE_POOLS)} for at in range(_NODES)]
    return [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{at}", "labels": its}, "status": status}
        for at, its in enumerate(labels)
    ]


def _timed(objects: list[Json], *arguments: str) -> tuple[float, Json]:
    """Returns the command's processor time, and its output."""
    command = [sys.executable, "-P", "-m", "worker", *arguments, "-f", "-", "-o", "json"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, input=json.dumps(objects), stdout=subprocess.PIPE, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(done.stdout)


if __name__ == "__main__":
    sys.exit(main())
