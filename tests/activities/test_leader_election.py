"""Replicas that compete for the Lease, against an API server in memory and a clock that the test moves."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from random import Random
from types import SimpleNamespace

import pytest

from activities.clients.kube import leader_election
from activities.clients.kube.errors import KubeError
from domain.apis.core import Lease
from tests.support.lifecycle import patched

DURATION = 15


class Leases:
    def __init__(self):
        self.lease, self.version, self.now = None, 0, 1000.0
        self.cut_off = set()
        """The replicas that Temporal does not answer."""

    async def delay(self):
        """Runs before a call takes effect, and again before its reply arrives."""

    async def get(self, kind, key):
        await self.delay()
        lease = self.lease
        await self.delay()
        return lease

    async def create(self, kind, manifest):
        return await self.patch(kind, None, manifest)

    async def update(self, kind, seen, change):
        return await self.patch(kind, seen, change(seen)) if change(seen) else seen

    async def patch(self, kind, seen, patch):
        await self.delay()
        if seen is not self.lease:
            return None
        self.version += 1
        metadata = {**patch.get("metadata", {}), "resourceVersion": str(self.version)}
        written = self.lease = patched(seen or Lease(), {**patch, "metadata": metadata})
        await self.delay()
        return written

    def replicas(self, names="ab"):
        duration = timedelta(seconds=DURATION)
        return [
            leader_election.LeaderElector(
                self, "kube-system", name, duration, lambda name=name: name not in self.cut_off
            )
            for name in names
        ]

    async def tries(self, replica, after=0):
        self.now += after
        await replica.acquire_or_renew()
        return replica.is_leader


@pytest.fixture
def kube(monkeypatch):
    kube = Leases()
    monkeypatch.setattr(leader_election, "time", SimpleNamespace(monotonic=lambda: kube.now))
    return kube


async def test_a_leader_that_renews_keeps_the_lease(kube):
    a, b = kube.replicas()
    assert {(await kube.tries(a, after=9), await kube.tries(b)) for _ in range(5)} == {(True, False)}


async def test_a_silent_leader_stops_well_before_the_other_takes_over(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    await kube.tries(b)

    leading = [(await kube.tries(b, after=1), a.is_leader) for _ in range(DURATION)]
    assert leading == [(False, True)] * 9 + [(False, False)] * 5 + [(True, False)]
    assert (a.holds_until > 0, await kube.tries(a), a.holds_until > 0) == (True, False, False)


async def test_a_new_replica_waits_the_whole_duration_however_old_the_lease_looks(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    assert [await kube.tries(b, after) for after in (3600, DURATION - 1, 1)] == [False, False, True]


async def test_a_leader_that_resigns_is_replaced_at_once_and_never_leads_again(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    await a.resign()
    assert (a.is_leader, await kube.tries(a), await kube.tries(b)) == (False, False, True)


async def test_a_follower_that_resigns_leaves_the_lease_alone(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    await b.resign()
    assert kube.lease.spec.holder_identity == "a"


async def test_a_leader_without_temporal_stops_and_then_gives_way_to_a_replica_that_has_it(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    kube.cut_off = {"a"}
    assert [await kube.tries(each, after=1) for each in (a, b, a, b)] == [False, False, False, True]


async def test_while_no_replica_has_temporal_the_holder_keeps_the_lease_and_then_leads_again(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    kube.cut_off = {"a", "b"}
    assert not any([await kube.tries(each, after=1) for each in (a, b) * DURATION])
    assert (a.holds_until > kube.now, b.holds_until) == (True, 0)

    kube.cut_off = set()
    assert (await kube.tries(a), await kube.tries(b)) == (True, False)


async def test_slow_and_lost_calls_never_make_two_leaders(kube):
    random, replicas, leaders = Random(1), kube.replicas("abc"), []

    async def delay():
        for _ in range(random.choice((0, 1, 1, 2, 40))):
            kube.now += random.random() / 4
            leading = [each for each in replicas if each.is_leader]
            assert len(leading) <= 1
            leaders.extend(each for each in leading if each not in leaders[-1:])
            await asyncio.sleep(0)
        if random.random() < 0.1:
            raise KubeError(0, "no reply")

    async def compete(replica):
        for _ in range(1000):
            with suppress(KubeError):
                await replica.acquire_or_renew()

    kube.delay = delay
    await asyncio.gather(*map(compete, replicas))
    assert len(leaders) > 10


async def test_a_renewal_that_is_answered_after_resigning_makes_no_second_leader(kube):
    a, b = kube.replicas()
    await kube.tries(a)
    write = kube.patch

    async def resign_before_the_reply(*call):
        kube.patch, written = write, await write(*call)
        await a.resign()
        await kube.tries(b)
        return written

    kube.patch = resign_before_the_reply
    await kube.tries(a)
    assert (a.is_leader, b.is_leader) == (False, True)
