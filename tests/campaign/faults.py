"""The faults that pass by themselves. Each returns whether it struck, and leaves nothing broken behind."""

import asyncio
import random
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

from temporalio.service import RPCError

from tests.campaign.judge import reading as read
from tests.campaign.load import Load
from tests.campaign.stage import (
    LINODE_TIMEOUT_SECONDS,
    PROMISED_SECONDS,
    RPC_TIMEOUT,
    SETTLE_SECONDS,
    Stage,
    insisting,
    within,
)

# Other faults can keep Tenon from making the call that this one is waiting for.
_STRIKE_SECONDS = 100
_SURGE_SECONDS = 20
_SECOND_CREATE_SECONDS = 45


@dataclass(frozen=True)
class Blow:
    stage: Stage
    load: Load
    chance: random.Random
    tasks: asyncio.TaskGroup
    place: int

    def operation(self, verb):
        return self.stage.variant.operation(verb)

    async def buying_until(self, struck):
        """Asks for more nodes until a create call has been struck."""
        async with AsyncExitStack() as surges:
            for _ in range(_STRIKE_SECONDS // _SURGE_SECONDS):
                await surges.enter_async_context(self.load.surge())
                if await within(_SURGE_SECONDS, struck):
                    # The pod stays a while, or its claim would never be needed again.
                    self.tasks.create_task(_close_later(surges.pop_all()))
                    return True
        return False

    async def sleep(self, least, most):
        await asyncio.sleep(self.chance.uniform(least, most))


async def _close_later(surges):
    async with surges:
        await asyncio.sleep(LINODE_TIMEOUT_SECONDS + 2 * SETTLE_SECONDS)


class Tally:
    """As a fault's `when`, it counts the requests that the fault strikes."""

    def __init__(self):
        self.count, self.armed, self.body = 0, True, None

    def __call__(self, body):
        self.count += self.armed
        self.body = body
        return self.armed


async def worker_killed(blow):
    async with blow.stage.turns["workers"]:
        blow.stage.kill(*blow.stage.workers)
        await blow.sleep(0, 2)
        blow.stage.spawn_worker()
    return True


async def worker_killed_while_buying(blow):
    hold = blow.stage.linode.hold_reply(blow.operation("create"))
    struck = await blow.buying_until(hold.reached.is_set)
    await worker_killed(blow)
    hold.release()
    return struck


async def two_workers(blow):
    stage = blow.stage
    for _ in range(_STRIKE_SECONDS):
        async with stage.turns["workers"]:
            if len(stage.workers) == 1:
                stage.spawn_worker()
        if [await worker.probe("/readyz") for worker in list(stage.workers)] == [200, 200]:
            async with blow.load.surge():
                await blow.sleep(15, 25)
            stage.kill(*stage.workers[:-1])
            return True
        await asyncio.sleep(1)
    return False


async def temporal_restarted(blow):
    async with blow.stage.turns["temporal"]:
        await blow.stage.sandbox.temporal.stop()
        await blow.sleep(1, 6)
        await blow.stage.sandbox.temporal.start()
    return True


async def temporal_wiped(blow):
    async with blow.stage.turns["temporal"]:
        await insisting(blow.stage.save_histories)
        await blow.stage.sandbox.temporal.wipe()
    return True


async def workflows_terminated(blow):
    stage, ended = blow.stage, 0
    for _ in range(_STRIKE_SECONDS):
        for workflow_id in await insisting(stage.running_workflows):
            if workflow_id.startswith("disruption/") or blow.chance.random() < 0.7:
                with suppress(RPCError):
                    await (await stage.temporal()).get_workflow_handle(workflow_id).terminate(rpc_timeout=RPC_TIMEOUT)
                    ended += 1
        if ended:
            return True
        await asyncio.sleep(1)
    return False


async def api_server_restarted(blow):
    async with blow.stage.turns["kubernetes"]:
        await blow.stage.sandbox.control_plane.stop_api_server()
        await blow.sleep(0, 2)
        await blow.stage.sandbox.control_plane.start_api_server()
    return True


async def watches_stale(blow):
    proxy = blow.stage.proxy
    resources = blow.chance.sample(["pods", "nodes", "nodeclaims"], blow.chance.randint(1, 3))
    before = proxy.held_events
    with proxy.stale(*resources, "configmaps", "poddisruptionbudgets"):
        struck = await blow.buying_until(lambda: proxy.held_events > before)
        await blow.sleep(6, 12)
    return struck


async def watches_closed(blow):
    closed = 0
    for attempt in range(_STRIKE_SECONDS):
        closed += bool(await blow.stage.proxy.close_watches(expired=attempt % 2))
        if closed == 4:
            return True
        await blow.sleep(1, 2)
    return False


async def refused(blow, *, statuses, **how):
    """One create call, and then a few calls of any kind. Two such faults in a row can make a launch give up."""
    linode, tally = blow.stage.linode, Tally()
    status = blow.chance.choice(statuses)
    linode.fail(blow.operation("create"), status, when=tally, **how)
    struck = await blow.buying_until(lambda: tally.count)
    linode.fail(blow.operation("delete"), status, when=tally, **how)
    linode.fail("*", status, times=blow.chance.randint(2, 5), when=tally, **how)
    await blow.sleep(8, 12)
    tally.armed = False
    return struck


async def reply_lost(blow):
    linode, tally = blow.stage.linode, Tally()
    linode.lose_reply(blow.operation("create"), when=tally)
    struck = await blow.buying_until(lambda: tally.count)
    linode.lose_reply(blow.operation("delete"))
    return struck


async def reply_late(blow):
    hold = blow.stage.linode.hold_reply(blow.operation("create"))
    struck = await blow.buying_until(hold.reached.is_set)
    await blow.sleep(LINODE_TIMEOUT_SECONDS + 1, LINODE_TIMEOUT_SECONDS + 8)
    hold.release()
    return struck


async def write_held(blow, *, too_long):
    """Until after its client has given up: within the settling time, or until Tenon has bought again, if it does."""
    linode = blow.stage.linode

    async def lands():
        tally = Tally()
        hold = linode.hold_request(blow.operation("create"), when=tally)

        def landed():
            same = (call for call in linode.calls(blow.operation("create")) if call.body["tags"] == tally.body["tags"])
            return [call.body for call in same if call.status == 200]

        if not await blow.buying_until(hold.reached.is_set):
            hold.release()
            return False
        if too_long:
            await within(_SECOND_CREATE_SECONDS, landed)
        else:
            await blow.sleep(LINODE_TIMEOUT_SECONDS + 0.5, PROMISED_SECONDS - 0.5)
        hold.release()
        return await within(1, lambda: any(body is tally.body for body in landed()))

    # Another fault may refuse the write as it is let go.
    return await lands() or await lands()


async def listings_short(blow):
    """Never two in a row, which is more than Tenon promises to bear."""
    linode, tally = blow.stage.linode, Tally()

    def listed():
        return sum(call.status == 200 for call in linode.calls(blow.operation("list")))

    linode.lose_reply(blow.operation("create"), when=tally)
    await blow.buying_until(lambda: tally.count)
    for _ in range(3):
        enough = listed() + 4
        linode.hide_pools(listings=1, operation=blow.operation("list"))
        if not await within(_STRIKE_SECONDS, lambda enough=enough: listed() >= enough):
            return False
    return True


async def node_never_joins(blow):
    doomed = []

    def is_the_first(machine):
        doomed.append(machine)
        return len(doomed) == 1

    blow.stage.never_joining.append(is_the_first)
    return await blow.buying_until(lambda: doomed)


async def machine_taken(blow, *, recycled):
    stage = blow.stage
    for _ in range(_STRIKE_SECONDS):
        claims = await insisting(lambda: stage.kube.list("NodeClaim"))
        serving = {read.node_of(claim) for claim in claims if read.is_true(claim, "Ready")}
        if plain := [each for each in stage.linode.plain_instances if each.label in serving]:
            instance = blow.chance.choice(plain)
            stage.taken.add(instance.label)
            stage.linode.remove_instance(instance.id)
            return True
        members = ((pool, node) for pool in stage.linode.pools.values() for node in pool.nodes)
        if chosen := [each for each in members if stage.linode.instances[each[1].instance_id].label in serving]:
            pool, node = blow.chance.choice(chosen)
            stage.taken.add(stage.linode.instances[node.instance_id].label)
            if recycled:
                stage.linode.recycle_node(pool, node)
            else:
                stage.linode.remove_pool(pool.id)
            return True
        await asyncio.sleep(1)
    return False


async def claims_restored(blow):
    """As from a backup taken while a create call was out: new UIDs, no status, and Nodes that have no owner."""
    stage = blow.stage
    hold = stage.linode.hold_reply(blow.operation("create"))
    await blow.buying_until(hold.reached.is_set)
    async with stage.turns["kubernetes"], stage.turns["workers"]:
        stage.kill(*stage.workers)
        hold.release()
        claims = await insisting(lambda: stage.kube.list("NodeClaim", labels=f"!{read.FOREIGN}"))
        for node in await stage.kube.list("Node", labels=read.NODE_POOL):
            await stage.kube.patch("Node", read.name(node), {"metadata": {"ownerReferences": None}})
        restored = [await _restore(stage.kube, claim) for claim in claims if not read.deleting(claim)]
        stage.spawn_worker()
    return bool(restored)


async def _restore(kube, claim):
    name = read.name(claim)
    await kube.patch("NodeClaim", name, {"metadata": {"finalizers": None, "annotations": {read.RESTORED: "soon"}}})
    await kube.delete("NodeClaim", name)
    kept = {key: claim["metadata"][key] for key in ("name", "labels", "finalizers", "ownerReferences")}
    metadata = {**kept, "annotations": {**read.annotations(claim), read.RESTORED: "true"}}
    await kube.create({"kind": "NodeClaim", "metadata": metadata, "spec": claim["spec"]})


PASSING_FAULTS = {
    "worker killed": worker_killed,
    "Temporal wiped": temporal_wiped,
    "reply lost": reply_lost,
    "API server restarted": api_server_restarted,
    "Linode 429": partial(refused, statuses=[429]),
    "watches stale": watches_stale,
    "machine deleted": partial(machine_taken, recycled=False),
    "write late": partial(write_held, too_long=False),
    "two workers": two_workers,
    "Linode 5xx": partial(refused, statuses=[500, 502, 503, 504]),
    "node never joins": node_never_joins,
    "worker killed while buying": worker_killed_while_buying,
    "Temporal restarted": temporal_restarted,
    "reply late": reply_late,
    "claims restored": claims_restored,
    "Linode 408": partial(refused, statuses=[408]),
    "watches closed": watches_closed,
    "machine recycled": partial(machine_taken, recycled=True),
    "write too late": partial(write_held, too_long=True),
    "workflows terminated": workflows_terminated,
    "Linode HTML": partial(refused, statuses=[403, 404, 502], html=True),
    "listings short": listings_short,
    "Linode maintenance": partial(refused, statuses=[503], headers={"X-Maintenance-Mode": "on", "Retry-After": "2"}),
}
