"""What a worker costs while nothing happens, and how soon it then answers a new pod. Linux only."""

import asyncio
import statistics
import time
from dataclasses import dataclass

from temporalio.client import Client

from benchmarks.processes import peak_megabytes, processor_seconds
from benchmarks.scale.load import deployment, until, until_settled
from sandbox.cluster import Sandbox

_NEW_PODS = 9


@dataclass(frozen=True)
class Idling:
    nodes: int
    pods: int
    # The most that the process has held since it started.
    peak_megabytes: float
    core_share: float
    # In the histories of all the nodes' workflows.
    new_events: int
    seconds_to_create: float
    most_seconds_to_create: float


async def idle(sandbox: Sandbox, process_id: int, nodes: int, seconds: float) -> Idling:
    await _until_tended(sandbox)
    delays = await _time_new_pods(sandbox, nodes)
    client, names = await Client.connect(sandbox.temporal.address), await _claim_names(sandbox)
    pods = len(await sandbox.kube.list("Pod", "default", metadata_only=True))
    events = await _events(client, names)
    used, began = processor_seconds(process_id), time.monotonic()
    await asyncio.sleep(seconds)
    share = (processor_seconds(process_id) - used) / (time.monotonic() - began)
    new_events = await _events(client, names) - events
    return Idling(nodes, pods, peak_megabytes(process_id), share, new_events, statistics.median(delays), max(delays))


async def _until_tended(sandbox: Sandbox) -> None:
    """A new node's instance is still to be tagged, and its `consolidateAfter` to end."""

    async def tended() -> bool:
        return all(
            "karpenter.k8s.linode/tagged" in claim["metadata"]["annotations"]
            and any(each["type"] == "Consolidatable" for each in claim["status"]["conditions"])
            for claim in await sandbox.kube.list("NodeClaim")
        )

    await until(tended)


async def _time_new_pods(sandbox: Sandbox, nodes: int) -> list[float]:
    """Leaves the cluster as it was."""
    before = await _claim_names(sandbox)
    delays = [await _time_a_new_pod(sandbox, nodes, number) for number in range(_NEW_PODS)]
    for number in range(_NEW_PODS):
        await sandbox.kube.delete("Deployment", f"new-{number}", "default")
    for name in set(await _claim_names(sandbox)).difference(before):
        await sandbox.kube.delete("NodeClaim", name)
    await until_settled(sandbox, nodes)
    return delays


async def _claim_names(sandbox: Sandbox) -> list[str]:
    return [claim["metadata"]["name"] for claim in await sandbox.kube.list("NodeClaim", metadata_only=True)]


async def _time_a_new_pod(sandbox: Sandbox, nodes: int, number: int) -> float:
    earlier, began = len(sandbox.linode.calls("create_pool")), time.time()
    await sandbox.kube.apply(deployment(f"new-{number}", 1, cpu="3"))
    await until_settled(sandbox, nodes + number + 1)
    [call] = sandbox.linode.calls("create_pool")[earlier:]
    return call.at - began


async def _events(client: Client, claim_names: list[str]) -> int:
    return sum(
        [(await client.get_workflow_handle(f"nodeclaim/{name}").describe()).history_length for name in claim_names]
    )
