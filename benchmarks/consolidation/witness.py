"""Watches the cluster from outside, and notes every eviction and every breach of a PDB or of the budget."""

from collections import Counter
from collections.abc import Collection, Mapping

from domain.apis import names
from domain.apis.decision import Decision
from domain.apis.nodeclaim import DISRUPTION_REASON, INSTANCE_TERMINATING, NodeClaim
from domain.apis.pod import Pod
from sandbox.kube import Kube


class Witness:
    def __init__(self, kube: Kube, budget_percent: int) -> None:
        self._kube = kube
        self._budget_percent = budget_percent
        self._pods: dict[str, Pod] = {}
        self._floors: Mapping[str, int] = {}
        self.claims: dict[str, NodeClaim] = {}
        self.decisions: set[str] = set()
        self.evicted: set[str] = set()
        # Pods that kube-scheduler at first found no node for.
        self.stranded: set[str] = set()
        self.breaches: list[str] = []

    def start_counting(self, replicas: Mapping[str, int], guarded: Collection[str]) -> None:
        self._floors = {app: replicas[app] - 1 for app in guarded}
        self.decisions, self.evicted, self.stranded = set(), set(), set()

    def ready(self) -> Counter[str]:
        pods = self._pods.values()
        return Counter(pod.labels["app"] for pod in pods if pod.active and pod.status.is_true("Ready"))

    async def watch_pods(self) -> None:
        async for change, body in self._kube.watch("Pod", "default"):
            pod = Pod.model_validate(body)
            if pod.belongs_to_node:
                continue
            self._pods[pod.metadata.uid] = pod
            if change == "DELETED":
                del self._pods[pod.metadata.uid]
            if pod.unschedulable:
                self.stranded.add(pod.name)
            if pod.status.is_true("DisruptionTarget"):
                self.evicted.add(pod.name)
                app = pod.labels["app"]
                if self.ready()[app] < self._floors.get(app, 0):
                    self.breaches.append(f"{app} had {self.ready()[app]} ready pods after {pod.name} was evicted")

    async def watch_claims(self) -> None:
        async for change, body in self._kube.watch("NodeClaim"):
            if change == "DELETED":
                self.claims.pop(body["metadata"]["name"], None)
                continue
            claim = NodeClaim.model_validate(body)
            before = self.claims.get(claim.name)
            self.claims[claim.name] = claim
            if _is_disrupted(claim) and not (before and _is_disrupted(before)):
                self._check_budget()
            if decision := claim.annotations.get(names.DECISION):
                self.decisions.add(Decision.model_validate_json(decision).id)

    def _check_budget(self) -> None:
        claims = self.claims.values()
        counted = [each for each in claims if each.initialized and not each.status.is_true(INSTANCE_TERMINATING)]
        disrupted = sum(map(_is_disrupted, counted))
        if disrupted > -(-len(counted) * self._budget_percent // 100):
            self.breaches.append(f"{disrupted} of {len(counted)} nodes were disrupted at once")


def _is_disrupted(claim: NodeClaim) -> bool:
    return claim.leaving or claim.status.is_true(DISRUPTION_REASON)
