"""A search for savings shares Python's lock with a launch, and would halve its speed. So it stands aside."""

import time

from activities.clients.kube.informer import Informer
from domain.apis.pod import Pod
from domain.state.timing import Timing

# A launch takes one `batch_idle` to gather its pods, and less than two more to reach its create call.
_BATCH_IDLES_A_LAUNCH = 3


class SearchThrottle:
    """Goes by the watch on pods, so it holds on every replica, whichever of them runs the launch."""

    def __init__(self, pods: Informer[Pod], timing: Timing) -> None:
        self._launch_seconds = _BATCH_IDLES_A_LAUNCH * timing.batch_idle.total_seconds()
        self._patience_seconds = timing.batch_max.total_seconds()
        self.taken_until = 0.0
        pods.on_change(self._on_pod)

    def for_one_search(self) -> "Yielder":
        return Yielder(self, self._patience_seconds)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if starts_waiting(old, new):
            self.taken_until = time.monotonic() + self._launch_seconds


class Yielder:
    """Its patience is limited, or a cluster that always has a new pod would never be searched."""

    def __init__(self, right_of_way: SearchThrottle, patience_seconds: float) -> None:
        self.waited_seconds = 0.0
        self._right_of_way = right_of_way
        self._patience_seconds = patience_seconds

    def give_way(self) -> None:
        """Blocks, so it is for the search's own thread."""
        while (seconds := self._seconds_to_wait()) > 0:
            time.sleep(seconds)
            self.waited_seconds += seconds

    def _seconds_to_wait(self) -> float:
        return min(self._right_of_way.taken_until - time.monotonic(), self._patience_seconds - self.waited_seconds)


def starts_waiting(old: Pod | None, new: Pod | None) -> bool:
    return new is not None and new.unschedulable and not (old and old.unschedulable)
