"""What keeps a pod from being evicted (do-not-disrupt and PodDisruptionBudgets), and what its eviction costs."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.duration import parse_duration
from domain.apis.formatting import counted
from domain.apis.meta import format_time
from domain.apis.names import MOVE
from domain.apis.pod import Pod
from domain.apis.surge_record import own_deletion_cost
from domain.apis.taints import DISRUPTED
from domain.apis.workloads import PodDisruptionBudget, PodDisruptionBudgetStatus
from domain.pods.affinity import follows, moves_only_with_its_group
from domain.pods.surge_eligibility import Surges
from domain.state.cluster import Cluster


def do_not_disrupt_for(pod: Pod) -> timedelta | None:
    """The annotation's duration, or None when it holds anything else."""
    try:
        return parse_duration(pod.annotations.get(names.DO_NOT_DISRUPT, "")) or None
    except ValueError:
        return None


def has_invalid_do_not_disrupt(pod: Pod) -> bool:
    return pod.annotations.get(names.DO_NOT_DISRUPT, "true") != "true" and do_not_disrupt_for(pod) is None


def do_not_disrupt(pod: Pod, now: datetime) -> str | None:
    """How the annotation protects the pod now, or None when it does not."""
    if names.DO_NOT_DISRUPT not in pod.annotations or not pod.active or has_invalid_do_not_disrupt(pod):
        return None
    duration, started = do_not_disrupt_for(pod), pod.status.start_time
    if duration is None or started is None:
        return f"pod {pod.key} has {names.DO_NOT_DISRUPT}"
    until = started + duration
    return f"pod {pod.key} has {names.DO_NOT_DISRUPT} until {format_time(until)}" if now < until else None


def is_drained(pod: Pod) -> bool:
    """Whether a drain removes this pod. One that tolerates the disrupted taint would only come back."""
    return not pod.finished and not pod.owned_by("Node") and not pod.spec.tolerates(DISRUPTED)


def _never_allows(pdb: PodDisruptionBudget) -> bool:
    status = pdb.status or PodDisruptionBudgetStatus()
    # It can cover more pods than it expects, such as one without a controller.
    if status.disruptions_allowed and (status.current_healthy or 0) > status.desired_healthy > 0:
        return False
    # Such as `minAvailable: 1` on one replica.
    needs_every_pod = 0 < status.expected_pods <= status.desired_healthy
    return needs_every_pod or pdb.spec.max_unavailable in (0, "0%") or pdb.spec.min_available == "100%"


def _never_allows_with_surge(pdb: PodDisruptionBudget) -> bool:
    return pdb.status is not None and 0 < pdb.status.expected_pods < pdb.status.desired_healthy


def _spent(pdb: PodDisruptionBudget, *, with_surge: bool) -> bool:
    status = pdb.status
    if status is None or status.disruptions_allowed > 0:
        return False
    return not with_surge or (status.current_healthy is not None and status.current_healthy < status.desired_healthy)


def _is_unready(pod: Pod) -> bool:
    # A pod from a manifest has no conditions, and stands for one that serves.
    ready = pod.status.condition("Ready")
    return ready is not None and ready.status != "True"


def _lets_unready_pods_go(pdb: PodDisruptionBudget) -> bool:
    met = pdb.status is not None and 0 < pdb.status.desired_healthy <= (pdb.status.current_healthy or 0)
    return met or pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"


class Protections:
    """The cluster's PodDisruptionBudgets, asked about one pod at a time."""

    def __init__(self, cluster: Cluster) -> None:
        self._now, self._pods = cluster.now, cluster.pods
        self._surges = Surges(cluster)
        self._covering_pdbs = cluster.pdbs_covering

    def blocker(self, pod: Pod) -> str | None:
        """Why the pod cannot be evicted at this moment."""
        if lasting := self.lasting_blocker(pod):
            return lasting
        spent = next((pdb for pdb in self._guarding(pod) if _spent(pdb, with_surge=self._surges.applies(pod))), None)
        return f"PodDisruptionBudget {spent.key} allows no eviction of pod {pod.key} now" if spent else None

    def lasting_blocker(self, pod: Pod) -> str | None:
        """Why the pod cannot be evicted however long a drain waits for other pods. No room is bought for it."""
        if annotated := do_not_disrupt(pod, self._now):
            return annotated
        covering = self._covering(pod)
        if len(covering) > 1:
            return f"pod {pod.key} is under several PodDisruptionBudgets ({', '.join(pdb.name for pdb in covering)})"
        for pdb in self._guarding(pod):
            if _never_allows(pdb) and (_never_allows_with_surge(pdb) or not self._surges.applies(pod)):
                return f"PodDisruptionBudget {pdb.key} never allows eviction of pod {pod.key}{self._refused(pod)}"
        return None

    def splits_a_group(self, on_node: Sequence[Pod]) -> str | None:
        """Why pods that must stay with their own kind cannot leave their node: a budget would let only some go.

        The successors of those could run only beside the others, and the budget would never recover.
        """
        tied = [pod for pod in on_node if follows(pod, pod) and self._guarding(pod)]
        for pod in tied:
            pdb = self._guarding(pod)[0]
            group = [each for each in tied if follows(pod, each) and pdb in self._guarding(each)]
            allowed = pdb.status.disruptions_allowed if pdb.status else len(group)
            if len(group) > max(1, allowed) and moves_only_with_its_group(pod, self._pods):
                together = f"pod {pod.key} and {counted(len(group) - 1, 'other pod')} must move together"
                return f"{together}, which PodDisruptionBudget {pdb.key} does not allow"
        return None

    def _refused(self, pod: Pod) -> str:
        refusal = self._surges.refusal(pod) if self._surges.asked(pod) else None
        return f", and {MOVE}: surge is refused, as {refusal}" if refusal else ""

    def _covering(self, pod: Pod) -> Sequence[PodDisruptionBudget]:
        """Returns the budgets that the Eviction API would look at."""
        pdbs = self._covering_pdbs(pod)
        if not pdbs or pod.deleting or not is_drained(pod) or (pod.status.phase == "Pending" and _is_unready(pod)):
            return ()
        return pdbs

    def _guarding(self, pod: Pod) -> Sequence[PodDisruptionBudget]:
        pdbs = self._covering(pod)
        return [pdb for pdb in pdbs if not _lets_unready_pods_go(pdb)] if pdbs and _is_unready(pod) else pdbs


def pod_cost(pod: Pod) -> float:
    try:
        deletion_cost = int(own_deletion_cost(pod)[:11] or 0)
    except ValueError:
        deletion_cost = 0
    return max(-10.0, min(10.0, 1 + deletion_cost / 2**27 + pod.spec.priority / 2**25))
