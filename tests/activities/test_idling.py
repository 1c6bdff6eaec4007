"""What keeps a large cluster cheap to watch must not change what is seen."""

import asyncio
import random
from itertools import pairwise

from activities.clients.kube import kinds
from activities.clients.kube.client import parse
from activities.clients.kube.informer import Interner
from activities.clients.waiting import SharedRead
from domain.pods.requests import pod_requests
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.state.options import SchedulingOptions
from tests.support import manifests
from tests.support.objects import cluster


def replica(name, version="1", cpu="100m", node="a", labels=None, tolerations=()):
    raw = manifests.pod(name, cpu, nodeName=node, tolerations=[{"key": key} for key in tolerations])
    owner = {"kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    raw["metadata"] |= {"uid": name, "resourceVersion": version, "ownerReferences": [owner], "labels": labels or {}}
    return raw


def test_replicas_share_what_is_equal_and_keep_what_is_not():
    chance, interner = random.Random(1), Interner()
    raws = [
        replica(
            f"web-{number}",
            cpu=chance.choice(["100m", "200m"]),
            node=chance.choice("ab"),
            labels=chance.choice([None, {"x": "1"}, {"x": "2"}]),
            tolerations=chance.sample("pqr", chance.randint(0, 2)),
        )
        for number in range(300)
    ]

    kept = [interner.compact(parse(kinds.PODS, raw)) for raw in raws]

    assert [pod.to_wire() for pod in kept] == [parse(kinds.PODS, raw).to_wire() for raw in raws]
    for before, after in pairwise(kept):
        assert (before.spec.containers is after.spec.containers) == (before.spec.containers == after.spec.containers)


def test_replicas_that_share_their_parts_are_each_read_at_their_own_size():
    chance, interner = random.Random(1), Interner()

    def varied(number):
        def amount():
            return {"cpu": chance.choice(["100m", "300m"])}

        def sized(name):
            return [{"name": name, "resources": {"requests": amount()}}]

        raw = replica(f"web-{number}")
        sidecar = [{**sized("side")[0], "restartPolicy": "Always"}]
        raw["spec"] |= {"containers": sized("main"), "initContainers": sidecar, "overhead": amount()}
        raw["spec"]["resources"] = {"requests": {"memory": chance.choice(["1Gi", "2Gi"])}}
        resize = {"type": "PodResizePending", "status": "True", "reason": chance.choice(["Infeasible", "Deferred"])}
        statuses = {"containerStatuses": sized("main"), "initContainerStatuses": sized("side")}
        return {**raw, "status": {**statuses, "conditions": [resize]}}

    pods = [interner.compact(parse(kinds.PODS, varied(number))) for number in range(2000)]
    reader = SchedulingInputs(cluster(), SchedulingOptions()).reader

    assert [dict(reader.size(pod).requests) for pod in pods] == list(map(pod_requests, pods))


async def test_callers_share_a_read_but_never_one_that_began_before_they_asked():
    began, may_end, reads = asyncio.Event(), asyncio.Event(), []

    async def read():
        reads.append(number := len(reads) + 1)
        began.set()
        await may_end.wait()
        return number

    shared = SharedRead(read)
    early = asyncio.gather(shared(), shared())
    await began.wait()
    late = asyncio.gather(shared(), shared(), shared())
    await asyncio.sleep(0)
    assert reads == [1]
    may_end.set()
    assert (await early, await late) == ([1, 1], [2, 2, 2])
