"""Says on each object what is wrong with its `tenon/` annotations."""

from datetime import timedelta

from activities.services import Services
from domain.annotations import mistakes
from domain.cluster import Cluster

# Kubernetes keeps an event for an hour.
_RARELY = timedelta(minutes=50)
# A mistake in a large workload's template must not crowd out every other event.
_MOST_PODS_TOLD = 20


def report_mistakes(services: Services, cluster: Cluster) -> None:
    for mistake in mistakes(cluster):
        for about in mistake.on[:_MOST_PODS_TOLD]:
            services.events.warning(about, "InvalidAnnotation", mistake.message, quiet=_RARELY)
