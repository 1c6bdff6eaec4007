"""What the pods' preferences add to a plan's price."""

from dataclasses import replace

from domain.cluster import Cluster
from domain.prose import counted
from domain.scheduling.options import SchedulingOptions
from domain.scheduling.provisioning import plan_provisioning
from domain.scheduling.result import SchedulingResult
from domain.wire.pod import PodSpec


def cost_of_preferences(result: SchedulingResult, cluster: Cluster, options: SchedulingOptions) -> str | None:
    """A sentence on what the plan would cost with `PREFERENCE_POLICY=Ignore`, if that is less for as many pods."""
    if options.preference_policy == "Ignore" or not result.launches:
        return None
    pods = [*(each.pods for each in result.launches), *(each.pods for each in result.existing)]
    if not any(_has_preference(pod.spec, options) for some in pods for pod in some):
        return None
    plain = plan_provisioning(cluster, replace(options, preference_policy="Ignore"))
    cost = round(result.hourly_price - plain.hourly_price, 6)
    if cost <= 0 or len(plain.unschedulable) > len(result.unschedulable):
        return None
    return (
        f"The pods' preferences (preferred affinity, ScheduleAnyway spread) cost ${cost:g} an hour: with "
        f"PREFERENCE_POLICY=Ignore, Tenon would buy {counted(len(plain.launches), 'node')} for "
        f"${round(plain.hourly_price, 6):g} an hour."
    )


def _has_preference(spec: PodSpec, options: SchedulingOptions) -> bool:
    affinity = spec.affinity
    if affinity.node_affinity.preferred or affinity.pod_affinity.preferred or affinity.pod_anti_affinity.preferred:
        return True
    constraints = spec.topology_spread_constraints or options.default_spread
    return any(each.when_unsatisfiable == "ScheduleAnyway" for each in constraints)
