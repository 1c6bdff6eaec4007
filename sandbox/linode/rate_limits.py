"""Linode's documented request limits."""

import math
import time
from dataclasses import dataclass


@dataclass
class RateLimit:
    requests: int
    seconds: float = 60
    _window_end: float = 0
    _used: int = 0

    def admit(self) -> tuple[bool, dict[str, str]]:
        """Counts one request. The headers go on every reply, so Retry-After alone does not mean throttled."""
        now = time.time()
        if now >= self._window_end:
            self._window_end, self._used = now + self.seconds, 0
        self._used += 1
        return self._used <= self.requests, {
            "X-RateLimit-Limit": str(self.requests),
            "X-RateLimit-Remaining": str(max(0, self.requests - self._used)),
            "X-RateLimit-Reset": str(math.ceil(self._window_end)),
            "Retry-After": str(math.ceil(self._window_end - now)),
        }


def documented_limits() -> dict[str, RateLimit]:
    return {"paged": RateLimit(200), "general": RateLimit(1600), "create_instance": RateLimit(20, 15)}
