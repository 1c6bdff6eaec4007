"""A Deployment, as far as it says whether and how one of its pods may get a twin."""

import math
import re

from domain.wire.meta import NamespacedObject, WireModel


class RollingUpdate(WireModel):
    max_surge: int | str = "25%"


class Strategy(WireModel):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class RolloutSpec(WireModel):
    replicas: int | None = None
    strategy: Strategy = Strategy()
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600


class DeploymentOutline(NamespacedObject):
    spec: RolloutSpec = RolloutSpec()

    @property
    def replicas(self) -> int:
        return 1 if self.spec.replicas is None else self.spec.replicas

    @property
    def most_extra_pods(self) -> int:
        surge = self.spec.strategy.rolling_update.max_surge
        if isinstance(surge, int):
            return surge
        percent = re.fullmatch(r"([0-9]{1,9})%", surge)
        return math.ceil(max(self.replicas, 1) * int(percent[1]) / 100) if percent else 0
