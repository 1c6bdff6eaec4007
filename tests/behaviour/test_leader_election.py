"""Of several replicas, only the one that holds the Lease acts."""

import socket

from tests.support.manifests import deployment, node_pool
from tests.support.telemetry import scrape

# The Lease lasts one and a half heartbeats.
SHORT_LEASE = {"heartbeat": "4s"}


def identity_of(worker):
    return f"{socket.gethostname()}:{worker.metrics_port}"


async def lease_of(world):
    return (await world.kube.get("Lease", "tenon-leader", "kube-system") or {}).get("spec", {})


async def until_one_leads(world, *workers):
    async def check():
        holder = (await lease_of(world)).get("holderIdentity")
        holding = [identity_of(worker) == holder for worker in workers]
        assert holding.count(True) == 1, f"the holder is {holder!r}"
        assert [(await scrape(worker)).sum("tenon_reporter") for worker in workers] == holding
        return workers[holding.index(True)]

    return await world.until(check, "exactly one worker to hold the Lease and report")


async def steps_and_linode_requests(worker):
    page = await scrape(worker)
    return page.sum("tenon_steps_total") or 0, page.sum("tenon_linode_requests_total") or 0


async def test_only_the_leader_acts_until_it_dies_and_a_clean_stop_releases_the_lease(world):
    workers = [world.spawn_worker(SHORT_LEASE), await world.start(node_pool(), waits=SHORT_LEASE)]
    await workers[0].until_ready()
    leader = await until_one_leads(world, *workers)
    [standby] = [worker for worker in workers if worker is not leader]
    # A worker may look its cluster up at Linode as it starts, before it knows whether it will lead.
    _, requests_at_start = await steps_and_linode_requests(standby)

    await world.apply(deployment(cpu="1500m"))
    await world.until_running(1)
    await world.until_initialized()
    assert await until_one_leads(world, *workers) is leader
    assert all(await steps_and_linode_requests(leader))
    assert await steps_and_linode_requests(standby) == (0, requests_at_start)
    assert await standby.probe("/readyz") == 200

    leader.kill()
    await world.scale("web", 2)
    await world.until_running(2)
    await until_one_leads(world, standby)
    assert len(world.creates) == 2

    assert await standby.stop() == 0
    assert not (await lease_of(world)).get("holderIdentity")
