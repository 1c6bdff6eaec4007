"""What Tenon remembers of a NodePool with a sleep schedule, since a sleeping pool has no nodes to tell it."""

from collections.abc import Mapping

from pydantic import Field

from domain.apis.meta import WireModel


class Share(WireModel):
    """How many pods of a workload were on the pool when it went to sleep, and how many on other nodes."""

    here: int
    elsewhere: int = 0


class SleepRecord(WireModel):
    # From a claim's creation until it was initialized, for the slowest of the last nodes seen.
    launch_seconds: int | None = None
    # By `namespace/Kind/name`. Empty while the pool is awake.
    workloads: Mapping[str, Share] = Field(default_factory=dict)
