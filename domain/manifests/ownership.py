"""Finds each workload's pods in the input. A dump may lack the ReplicaSets, or even the owner references."""

from collections import defaultdict

from domain.apis.pod import Pod
from domain.manifests import models
from domain.manifests.inventory import Inventory


class Ownership:
    def __init__(self, inventory: Inventory) -> None:
        self._deployments = inventory.objects[models.Deployment]
        self._owned: defaultdict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        self._ownerless: defaultdict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        parents = {each.key: self.deployment_of(each) for each in inventory.of(models.ReplicaSet)}
        for pod in inventory.of(Pod):
            if pod.finished and not pod.owned_by("Job"):
                continue
            for owner in pod.metadata.owner_references:
                self._owned[owner.kind, pod.namespace, owner.name].append(pod)
                if owner.kind == "ReplicaSet":
                    parent = parents.get(f"{pod.namespace}/{owner.name}", owner.name.rpartition("-")[0])
                    self._owned["Deployment", pod.namespace, parent].append(pod)
            if pod.spec.node_name and not pod.metadata.owner_references:
                for key, value in pod.labels.items():
                    self._ownerless[pod.namespace, key, value].append(pod)

    def deployment_of(self, workload: models.Workload) -> str:
        """Returns the name of the Deployment in the input that owns a ReplicaSet, or an empty string."""
        owners = (owner.name for owner in workload.metadata.owner_references if owner.kind == "Deployment")
        return next((name for name in owners if f"{workload.namespace}/{name}" in self._deployments), "")

    def owned_by(self, kind: str, namespace: str, name: str) -> list[Pod]:
        return self._owned.get((kind, namespace, name), [])

    def pods_of(self, workload: models.Workload) -> list[Pod]:
        selector, owned = workload.spec.selector, self.owned_by(workload.kind, workload.namespace, workload.name)
        if owned or selector is None or not selector.match_labels:
            return owned
        groups = (self._ownerless.get((workload.namespace, *label), []) for label in selector.match_labels.items())
        return [pod for pod in min(groups, key=len) if selector.matches(pod.labels)]
