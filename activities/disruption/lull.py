"""A look at a large cluster is costly, and while nothing changes only the clock can change what it finds."""

import time

from activities.cluster import Services

# So a small cluster is looked at in every round, and what only time brings about is at most a minute late on any.
_PODS_PER_SECOND_OF_REST = 100
_LONGEST_REST_SECONDS = 60


class Lull:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._looking_at: object = None
        self._rest: tuple[object, float] = None, 0

    def lasts(self) -> bool:
        """Whether a look may be skipped. If not, call `begin` once it has left nothing to do."""
        services = self._services
        self._looking_at = sum(watch.changes for watch in services.cache.watches), services.plans.catalog
        seen, until = self._rest
        return time.monotonic() < until and seen == self._looking_at

    def begin(self) -> None:
        seconds = len(self._services.cache.pods.objects) / _PODS_PER_SECOND_OF_REST
        self._rest = self._looking_at, time.monotonic() + min(seconds, _LONGEST_REST_SECONDS)
