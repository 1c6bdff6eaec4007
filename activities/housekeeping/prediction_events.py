"""Tells each VerticalPodAutoscaler when its prediction has been taken up, or has changed."""

from collections.abc import Mapping
from datetime import timedelta

from activities.cluster import Services
from domain.apis.quantity import format_resources
from domain.state.predictions import Prediction, Workload


class PredictionAnnouncer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._told: Mapping[str, str] = {}

    async def announce(self) -> None:
        cluster = await self._services.snapshot()
        told = {}
        for workload, prediction in cluster.predictions.in_use(cluster.pods, cluster.daemon_sets).items():
            uid = prediction.source.metadata.uid
            told[uid] = _message(workload, prediction)
            if told[uid] != self._told.get(uid):
                self._services.events.normal(prediction.source, "PredictionStored", told[uid], quiet=timedelta(0))
        self._told = told


def _message(workload: Workload, prediction: Prediction) -> str:
    containers = (
        f"{container}: {', '.join(f'{name} {amount}' for name, amount in sorted(format_resources(requests).items()))}"
        for container, requests in sorted(prediction.requests.items())
    )
    return f"New pods of {workload.kind} {workload.name} are expected to request {'; '.join(containers)}"
