"""Where provisioning and disruption together would take a cluster, as if every wait had passed."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import pauses_covering
from domain.apis.pod import Pod
from domain.disruption.candidates import Candidate, find_candidates
from domain.disruption.proposal import Proposal
from domain.disruption.search import propose, with_capacity_buffers
from domain.explain.simulated_cluster import after_every_wait, carried_out
from domain.pods.protection import Protections, is_drained
from domain.scheduling.results import Launch, Placement, Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

SURPLUS = "Surplus"


@dataclass(frozen=True)
class Preview:
    """The net change. A node that would be bought and given back again is not in it."""

    # The launches hold the pods that end up on them, and `existing` those that end up on another of today's nodes.
    result: Results
    # The reason, by claim.
    removed: Mapping[str, str]


def preview(cluster: Cluster, state: State, options: SchedulingOptions) -> Preview:
    future = _Future(after_every_wait(cluster), state, options)
    planned = future.provision()
    # It ends, since each step removes a drifted node, lowers the price, or removes a node at no price.
    while proposal := future.next_disruption():
        removed = {each.name: proposal.reason for each in proposal.candidates}
        future.apply(proposal.launches, proposal.existing, removed)
        if any(pod.unschedulable for pod in future.cluster.pods):
            planned = future.provision()
        else:
            planned = replace(planned, unschedulable=())
    return future.change_from(cluster, planned)


class _Future:
    def __init__(self, cluster: Cluster, state: State, options: SchedulingOptions) -> None:
        self._state = state
        self.cluster = cluster
        self._options = options
        # No real name has a space.
        self._names = (f"new node {number:05}" for number in itertools.count())
        self._launched: dict[str, Launch] = {}
        self._removed: dict[str, str] = {}

    def next_disruption(self) -> Proposal | None:
        view = with_capacity_buffers(find_candidates(self.cluster, self._state), self.cluster)
        view = replace(view, candidates=tuple(map(self._without_circles, view.candidates)))
        return propose(self.cluster, view, self._options, exhaustive=True).proposal

    def _without_circles(self, candidate: Candidate) -> Candidate:
        """A new node that looks drifted would be bought again without end."""
        if candidate.name not in self._launched:
            return candidate
        return replace(candidate, reasons=tuple(each for each in candidate.reasons if each != "Drifted"))

    def provision(self) -> Results:
        planned = plan_provisioning(self.cluster, self._options)
        reasons = {claim.name: self._why_it_goes(claim, planned) for claim in self.cluster.node_claims}
        removed = {name: why for name, why in reasons.items() if why}
        self.apply(planned.launches, planned.existing, removed)
        # Pods of those nodes that nothing was planned for have only now turned pending.
        return self.provision() if removed else planned

    def _why_it_goes(self, claim: NodeClaim, planned: Results) -> str:
        """Empty for a node that stays, or whose drain a pause or a pod would hold up for good."""
        cluster, node = self.cluster, self.cluster.node_of(claim)
        why = claim.retiring or (SURPLUS if claim.name in planned.surplus_claims else "")
        if claim.deleting or (node and node.deleting):
            why = why or "Deleted"
        elif not why or pauses_covering(claim, self._state.all_pauses(cluster), cluster.now):
            return ""
        protections = Protections.of(cluster)
        held = any(
            is_drained(pod) and protections.lasting_blocker(pod) for pod in cluster.pods_on(node.name if node else "")
        )
        return "" if held and claim.grace_period is None else why

    def apply(self, launches: Iterable[Launch], placements: Iterable[Placement], removed: Mapping[str, str]) -> None:
        named = {next(self._names): launch for launch in launches}
        self.cluster = carried_out(self.cluster, launches=named, placements=placements, removed=removed)
        self._launched |= named
        self._removed |= removed

    def change_from(self, start: Cluster, last: Results) -> Preview:
        origins = {pod.key: pod for pod in start.pods}

        def arrivals(node: str) -> tuple[Pod, ...]:
            pods = (origins[pod.key] for pod in self.cluster.pods_on(node))
            return tuple(sorted((pod for pod in pods if pod.spec.node_name != node), key=lambda pod: pod.key))

        launches = [
            replace(launch, pods=arrivals(name), elsewhere=())
            for name, launch in self._launched.items()
            if name not in self._removed
        ]
        existing = [
            Placement(node.name, claim.name if (claim := self.cluster.claim_of(node.name)) else "", pods)
            for node in self.cluster.nodes
            if node.name not in self._launched and (pods := arrivals(node.name))
        ]
        seats = plan_provisioning(self.cluster, self._options).headroom if start.buffers else ()
        kept = {each.claim: each.pods for each in seats}
        names = (name for name in self._launched if name not in self._removed)
        result = replace(
            last,
            launches=tuple(
                replace(each, headroom=kept.get(name, ())) for name, each in zip(names, launches, strict=True)
            ),
            existing=tuple(existing),
            surplus_claims=(),
            headroom=tuple(each for each in seats if each.claim not in self._launched),
        )
        return Preview(result, {name: why for name, why in self._removed.items() if name not in self._launched})
