"""What is stuck in a cluster, for `tenon status`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from domain.apis.formatting import workload_of, workloads_of
from domain.apis.meta import Time, WireModel
from domain.apis.nodeclaim import DRAINED, INITIALIZED, LAUNCHED, REGISTERED, VOLUMES_DETACHED, NodeClaim
from domain.apis.pod import Pod
from domain.explain.why_kept import drain_blocker
from domain.nodeclaim import phases
from domain.scheduling.results import RefusalCause, Results
from domain.state.cluster import Cluster
from domain.state.learned import State

CONDITION_OF_PHASE = {
    phases.LAUNCHING: LAUNCHED,
    phases.REGISTERING: REGISTERED,
    phases.INITIALIZING: INITIALIZED,
    phases.DRAINING: DRAINED,
    phases.DETACHING: VOLUMES_DETACHED,
}
# Chosen, not measured: well before the default deadlines, so that a person hears of it before Tenon gives up.
_REASONABLE = {phases.LAUNCHING: timedelta(minutes=1), phases.REGISTERING: timedelta(minutes=5)}
_REASONABLE_OTHERWISE = timedelta(minutes=3)


class Stuck(WireModel):
    object: str
    state: str
    since: Time | None = None
    why: str


def waiting_for(claim: NodeClaim) -> str:
    """Returns what a node on its way in or out waits for, as its conditions say."""
    condition = claim.status.condition(CONDITION_OF_PHASE.get(phases.phase_of(claim), ""))
    return condition.message if condition and condition.status != "True" else ""


def stuck_nodes(cluster: Cluster, state: State) -> Iterator[Stuck]:
    for claim in sorted(cluster.node_claims, key=lambda each: each.name):
        phase = phases.phase_of(claim)
        since = _phase_began(claim, phase)
        blocker = drain_blocker(claim, cluster, state) if phase == phases.DRAINING else None
        late = since is not None and cluster.now - since > _REASONABLE.get(phase, _REASONABLE_OTHERWISE)
        if blocker or late:
            why = blocker or waiting_for(claim) or "no worker has said what it waits for"
            yield Stuck(object=f"nodeclaim/{claim.name}", state=phase, since=since, why=why)
    for node in sorted(cluster.nodes, key=lambda each: each.name):
        owner, ready = cluster.claim_of(node.name), node.status.condition("Ready")
        if ready and not node.ready and (owner is None or phases.phase_of(owner) == phases.SERVING):
            why = ready.message or ready.reason or "its kubelet gives no reason"
            yield Stuck(object=f"node/{node.name}", state="NotReady", since=ready.last_transition_time, why=why)


def stuck_pods(results: Results, pending: Iterable[Pod]) -> Iterator[Stuck]:
    """Yields the pods that no node can run, those of one workload and one reason together."""
    groups: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    keys = {pod.key for pod in pending}
    for refusal in results.unschedulable:
        # Pods of a sleeping pool wait as they were meant to.
        if refusal.pod.key in keys and refusal.cause is not RefusalCause.ASLEEP:
            groups[workload_of(refusal.pod), refusal.reason].append(refusal.pod)
    for (_, reason), pods in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])):
        since = min(filter(None, (pod.metadata.creation_timestamp for pod in pods)), default=None)
        why = f"no node can be bought for {workloads_of(pods)}: {reason}"
        yield Stuck(object=f"pod/{min(pod.key for pod in pods)}", state="Pending", since=since, why=why)


def _phase_began(claim: NodeClaim, phase: str) -> datetime | None:
    status, drained = claim.status, claim.status.condition(DRAINED)
    leaving = (drained and drained.last_transition_time) or claim.metadata.deletion_timestamp
    return {
        phases.LAUNCHING: claim.metadata.creation_timestamp,
        phases.REGISTERING: status.true_since(LAUNCHED),
        phases.INITIALIZING: status.true_since(REGISTERED),
        phases.SERVING: None,
    }.get(phase, leaving)
