"""Which pods ask to be moved by surge, and why some of them cannot have a surge pod."""

from collections.abc import Mapping
from functools import cached_property

from domain.apis import names
from domain.apis.names import MOVE
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod, PodAffinityTerm
from domain.apis.storage import PersistentVolumeClaim
from domain.apis.surge_record import deployment_key, handed_over
from domain.apis.workloads import DeploymentOutline
from domain.state.cluster import Cluster

_SHARED_ACCESS = frozenset({"ReadWriteMany", "ReadOnlyMany"})


def asks_for_surge(pod: Pod, pool: NodePool | None) -> bool:
    """Whether the pod is to move by surge. Its own annotation wins over that of its node's pool."""
    if pod.belongs_to_node or not pod.active:
        return False
    if (own := pod.annotations.get(MOVE)) in ("surge", "evict"):
        return own == "surge"
    return (pool is not None and pool.annotations.get(MOVE) == "surge") or handed_over(pod) is not None


class Surges:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def asked(self, pod: Pod) -> bool:
        if not pod.spec.node_name:
            return asks_for_surge(pod, None)
        claim = self._cluster.claim_of(pod.spec.node_name)
        if claim is None:
            return pod.spec.node_name in self._cluster.migrating and asks_for_surge(pod, None)
        if claim.going_to_sleep and not handed_over(pod):
            # No node would be bought for its surge pod.
            return False
        return asks_for_surge(pod, self._cluster.node_pool(claim.pool_name))

    def applies(self, pod: Pod) -> bool:
        """Whether a drain starts a surge pod first. A pod that is not Ready has no service to keep up."""
        if not self.asked(pod):
            return False
        if handed_over(pod):
            return self.deployment_of(pod) is not None
        ready = pod.status.condition("Ready")
        return (ready is None or ready.status == "True") and self.refusal(pod) is None

    def deployment_of(self, pod: Pod) -> DeploymentOutline | None:
        return self._deployments.get(deployment_key(pod) or "")

    def refusal(self, pod: Pod) -> str | None:
        """Why the pod cannot have a surge pod."""
        if pod.owned_by("StatefulSet"):
            return "a StatefulSet makes a pod's successor only once the pod has gone"
        deployment = self.deployment_of(pod)
        if deployment is None:
            return "it belongs to no Deployment"
        if deployment.spec.strategy.type == "Recreate":
            return f"Deployment {deployment.key} has the strategy Recreate"
        if deployment.most_extra_pods <= 0:
            return f"Deployment {deployment.key} has maxSurge: 0"
        return self._unshared(pod) or _own_rules(pod)

    def _unshared(self, pod: Pod) -> str | None:
        for source in filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes)):
            pvc = self._pvcs.get(f"{pod.namespace}/{source.claim_name}")
            if pvc is None or _SHARED_ACCESS.isdisjoint(pvc.spec.access_modes):
                return f"its volume {source.claim_name} attaches to one node at a time"
        named = next(filter(None, (each.resource_claim_name for each in pod.spec.resource_claims)), None)
        return f"its ResourceClaim {named} is allocated on its node" if named else None

    @cached_property
    def _deployments(self) -> Mapping[str, DeploymentOutline]:
        return {each.key: each for each in self._cluster.deployments if not each.deleting}

    @cached_property
    def _pvcs(self) -> Mapping[str, PersistentVolumeClaim]:
        return {each.key: each for each in self._cluster.pvcs}


def _own_rules(pod: Pod) -> str | None:
    """Returns how the pod's affinity forbids a surge pod. That goes to another node, so rules by node do not."""
    for term in pod.spec.affinity.pod_anti_affinity.required:
        if term.topology_key != names.HOSTNAME and _selects_itself(pod, term):
            return f"its required anti-affinity keeps a surge pod out of its {term.topology_key}"
    for term in pod.spec.affinity.pod_affinity.required:
        if term.topology_key == names.HOSTNAME and _selects_itself(pod, term):
            return "its required affinity ties a surge pod to the node that it is leaving"
    return None


def _selects_itself(pod: Pod, term: PodAffinityTerm) -> bool:
    own_namespace = not term.namespaces or pod.namespace in term.namespaces
    return own_namespace and term.label_selector is not None and term.label_selector.matches(pod.labels)
