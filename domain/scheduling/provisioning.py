"""What to buy now."""

from domain.cluster import Cluster
from domain.scheduling.options import SchedulingOptions
from domain.scheduling.placement.round import provision
from domain.scheduling.placement.survey import Survey
from domain.scheduling.pods.waiting import pending_pods
from domain.scheduling.result import SchedulingResult

__all__ = ["pending_pods", "plan_provisioning"]


def plan_provisioning(cluster: Cluster, options: SchedulingOptions) -> SchedulingResult:
    """Places the pending pods and those of leaving nodes, and brings static pools to their size."""
    return provision(Survey(cluster, options))
