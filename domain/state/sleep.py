"""Whether a NodePool sleeps. It follows from the clock alone, so a worker that was down has missed nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from domain.apis.names import SLEEP_SCHEDULE
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.apis.sleep_record import SleepRecord
from domain.state.cluster import Cluster

# For a cluster that has launched no node yet: about what one takes to join, with room to spare.
_DEFAULT_LEAD = timedelta(minutes=5)
# For the round that plans the nodes, and for their pods to start.
_MARGIN = timedelta(seconds=15)


@dataclass(frozen=True)
class Sleep:
    """A sleep that is under way."""

    pool: NodePool
    # Both are None if each sleep lasts until the next begins.
    buys_at: datetime | None
    ends_at: datetime | None
    # Whether `buys_at` has passed, so that the pool is getting its nodes back.
    waking: bool

    def __str__(self) -> str:
        name = f"NodePool {self.pool.name}"
        if self.ends_at is None:
            return f"{name} is asleep with no end in sight, as each sleep lasts until the next ({SLEEP_SCHEDULE})"
        state = "waking for the end of its sleep at" if self.waking else "asleep until"
        return f"{name} is {state} {controls_of(self.pool).show(self.ends_at)}"


def sleep_of(pool: NodePool | None, cluster: Cluster) -> Sleep | None:
    """Returns the sleep that the pool is in, including its last minutes, when it buys nodes again."""
    schedule = controls_of(pool).sleep if pool and SLEEP_SCHEDULE in pool.annotations else None
    if pool is None or pool.deleting or schedule is None or schedule.ends_after(cluster.now) is None:
        return None
    if (end := schedule.closes_at(cluster.now)) is None:
        return Sleep(pool, None, None, waking=False)
    seconds = cluster.sleep_records.get(pool.name, SleepRecord()).launch_seconds
    # Twice the time, so that a slow launch, or a second try, is still in time.
    lead = _DEFAULT_LEAD if seconds is None else timedelta(seconds=2 * seconds) + _MARGIN
    buys_at = end - min(lead, schedule.duration / 2)
    return Sleep(pool, buys_at, end, waking=cluster.now >= buys_at)


def asleep(pool: NodePool | None, cluster: Cluster) -> Sleep | None:
    """Returns the pool's sleep for as long as it buys nothing and gives up its nodes."""
    sleep = sleep_of(pool, cluster)
    return None if sleep is None or sleep.waking else sleep


def sleeps(cluster: Cluster) -> dict[str, Sleep]:
    return {pool.name: sleep for pool in cluster.node_pools if (sleep := sleep_of(pool, cluster))}
