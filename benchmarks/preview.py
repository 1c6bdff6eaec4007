"""`tenon plan --disrupt` on 200 nodes and 4,000 pods of 800 sizes: with a budget of 10%, over a budget of 0."""

import argparse
import json
import random
import resource
import subprocess
import sys
from dataclasses import replace

from benchmarks.workloads import POOLS, App, manifests, pending_cluster
from domain.apis import names
from domain.apis.meta import Json
from domain.explain.preview import carried_out
from domain.scheduling.nodes.offerings import NewNode
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.results import Launch
from domain.scheduling.scheduler import launch_of
from domain.state.options import SchedulingOptions

_NODES, _SIZES, _REPLICAS = 200, 800, 5
_INSTANCE_TYPE = "g6-dedicated-8"
_MOST_RATIO = 15


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.preview", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--pools", choices=list(POOLS), nargs="+", default=list(POOLS))
    given, ratios = parser.parse_args(), []
    print(f"{'pool':10}{'seed':>5}{'budget 0':>10}{'10%':>7}{'ratio':>7}{'$/h before':>12}{'after':>8}")
    for pool in given.pools:
        for seed in given.seeds:
            (frozen, _), (free, price) = (_timed(dump(pool, seed, budget)) for budget in ("0", "10%"))
            ratios.append(free / frozen)
            times = f"{frozen:9.1f}s{free:6.1f}s{ratios[-1]:7.1f}"
            print(f"{pool:10}{seed:5}{times}{price['before']:12.2f}{price['after']:8.2f}", flush=True)
    print(f"10% over 0: {max(ratios):.1f} at worst (at most {_MOST_RATIO})")
    return int(max(ratios) > _MOST_RATIO)


def dump(pool: str, seed: int, budget: str) -> list[Json]:
    """Returns a cluster whose pods are dealt out at random, and fill a little over half of its processors."""
    chance = random.Random(seed)
    sizes = chance.sample([(cpu, memory, 1) for cpu in range(50, 390, 5) for memory in range(64, 768, 16)], _SIZES)
    cluster = pending_cluster([App(f"app{at}", size, _REPLICAS) for at, size in enumerate(sizes)], pool)
    pods = chance.sample(list(cluster.pods), len(cluster.pods))
    offerings = SchedulingInputs(cluster, SchedulingOptions()).pools[0].offerings()
    empty = launch_of(NewNode.of(next(each for each in offerings if each.instance_type.name == _INSTANCE_TYPE), ""))
    launches: dict[str, Launch] = {f"node-{at}": replace(empty, pods=tuple(pods[at::_NODES])) for at in range(_NODES)}
    cluster = carried_out(cluster, launches=launches, placements=(), removed=())
    node_class, node_pool, daemon_set = manifests([], pool)
    node_pool["spec"]["disruption"] = {"consolidateAfter": "0s", "budgets": [{"nodes": budget}]}
    kinds = {
        (f"{names.KARPENTER}/v1", "NodeClaim"): cluster.node_claims,
        ("v1", "Node"): cluster.nodes,
        ("v1", "Pod"): cluster.pods,
    }
    objects = [
        {**each.model_dump(mode="json", by_alias=True, exclude_defaults=True), "apiVersion": version, "kind": kind}
        for (version, kind), of_kind in kinds.items()
        for each in of_kind
    ]
    return [node_class, node_pool, daemon_set, *objects]


def _timed(objects: list[Json]) -> tuple[float, dict[str, float]]:
    """Returns the command's processor time, and its prices."""
    command = [sys.executable, "-P", "-m", "worker", "plan", "-f", "-", "--disrupt", "-o", "json"]
    listing, before = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}), _children_seconds()
    done = subprocess.run(command, input=listing, stdout=subprocess.PIPE, text=True, check=True)
    return _children_seconds() - before, json.loads(done.stdout)["totalHourlyPrice"]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    sys.exit(main())
