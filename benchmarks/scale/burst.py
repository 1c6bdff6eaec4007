"""A Deployment that needs many nodes at once."""

import time
from collections import Counter
from dataclasses import dataclass

from benchmarks.scale.load import deployment, until_settled
from sandbox.cluster import Sandbox
from sandbox.machines import Boot

# Longer joins would add only the sweep's two calls every two minutes, and shorter ones overlap the launches.
_JOIN_SECONDS = 40


@dataclass(frozen=True)
class Burst:
    nodes: int
    seconds_to_last_create: float
    throttled: int
    # Every call that the worker made, from the Deployment's creation until all nodes were Ready.
    calls: Counter[str]


async def burst(sandbox: Sandbox, nodes: int) -> Burst:
    sandbox.machines.boot = Boot.joining_in(_JOIN_SECONDS)
    began = time.time()
    await sandbox.kube.apply(deployment("burst", nodes, cpu="3"))
    await until_settled(sandbox, nodes)
    calls = [call for call in sandbox.linode.ledger if call.at >= began]
    last_create = max(call.at for call in calls if call.operation == "create_pool")
    throttled = sum(call.status == 429 for call in calls)
    return Burst(nodes, last_create - began, throttled, Counter(call.operation for call in calls))
