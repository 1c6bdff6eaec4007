"""What the worker would do next, for when it may only observe."""

from collections import Counter
from dataclasses import dataclass, field

from domain.apis.formatting import workloads_of
from domain.apis.meta import Json
from domain.disruption.candidates import Proposal
from domain.disruption.search import eligible_candidates, propose
from domain.disruption.sleep import sleep_changes
from domain.scheduling.results import Launch, Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions


@dataclass(frozen=True)
class DryRun:
    provisioning: Results = field(default_factory=Results)
    disruption: Proposal | None = None
    going_to_sleep: tuple[str, ...] = ()

    def findings(self) -> list[tuple[str, Json]]:
        """A message and its details for each thing that would be done, or could not be."""
        found = [("would launch", _launch(launch)) for launch in self.provisioning.launches]
        refused = Counter(refusal.reason for refusal in self.provisioning.unschedulable)
        example = {refusal.reason: refusal.pod.key for refusal in self.provisioning.unschedulable}
        found += [
            ("could not schedule", {"pods": count, "such_as": example[why], "why": why})
            for why, count in refused.items()
        ]
        found += [("would scale down", {"nodeclaim": name}) for name in self.provisioning.surplus_claims]
        found += [("would drain for sleep", {"nodeclaim": name}) for name in self.going_to_sleep]
        return [*found, ("would disrupt", _disruption(self.disruption))] if self.disruption else found


def dry_run(cluster: Cluster, state: State, options: SchedulingOptions) -> DryRun:
    findings = propose(cluster, eligible_candidates(cluster, state, options), options)
    sleeping = tuple(claim.name for claim in sleep_changes(cluster, cluster.pauses).drain)
    return DryRun(plan_provisioning(cluster, options), findings.proposal, sleeping)


def _launch(launch: Launch) -> Json:
    without_pods = "a CapacityBuffer's room" if launch.buffer_pods else "the NodePool's replicas"
    return {
        "nodepool": launch.pool.name,
        "plan": launch.instance_type.name,
        "hourly_price": launch.instance_type.hourly_price,
        "bought_for": workloads_of(launch.pods) if launch.pods else without_pods,
    }


def _disruption(proposal: Proposal) -> Json:
    return {
        "reason": proposal.reason,
        "nodes": [candidate.node.name for candidate in proposal.candidates],
        "replacements": [launch.instance_type.name for launch in proposal.launches],
        "hourly_saving": proposal.hourly_saving,
    }
