"""The pods and the volume of Tenon's own release, with the chart's default values. A test holds the two together."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.apis import names
from domain.apis.meta import Condition, ObjectMeta, OwnerReference, Toleration
from domain.apis.pod import Container, Pod, PodSpec, PodStatus, ResourceRequirements
from domain.state.cluster import Cluster

# By the label app.kubernetes.io/component: the replicas, and the CPU and memory that each requests.
COMPONENTS = {
    "worker": (2, "200m", "384Mi"),
    "temporal": (1, "210m", "528Mi"),
    "temporal-ui": (1, "10m", "64Mi"),
    "postgresql": (1, "100m", "256Mi"),
}
TOLERATION = Toleration(key="CriticalAddonsOnly", operator="Exists")
VOLUME_GIB = 20
# Linode's list price for Block Storage, which `GET /linode/types` does not give.
_MONTHLY_PRICE_PER_GIB = 0.10

_NAME, _COMPONENT = "app.kubernetes.io/name", "app.kubernetes.io/component"

PENDING = PodStatus(conditions=(Condition(type="PodScheduled", status="False", reason="Unschedulable"),))


@dataclass(frozen=True)
class Footprint:
    pods: Sequence[Pod]
    # Whether these are the cluster's own pods, and so part of today's bill.
    installed: bool
    volume_monthly_price: float


def footprint_in(cluster: Cluster) -> Footprint:
    """Returns the release that the cluster has, or else the one that the chart would install."""
    candidates = [pod for pod in cluster.pods if pod.reschedulable and pod.labels.get(_COMPONENT) in COMPONENTS]
    releases = {_release(pod) for pod in candidates if _is_worker(pod)}
    installed = [pod for pod in candidates if _release(pod) in releases]
    pods = installed or _default_pods()
    # A release with an external Temporal has no database.
    has_volume = any(pod.labels[_COMPONENT] == "postgresql" for pod in pods)
    return Footprint(pods, bool(installed), VOLUME_GIB * _MONTHLY_PRICE_PER_GIB if has_volume else 0)


def _release(pod: Pod) -> tuple[str, str, str]:
    return pod.namespace, pod.labels.get(_NAME, ""), pod.labels.get("app.kubernetes.io/instance", "")


def _is_worker(pod: Pod) -> bool:
    """Whether it is one of Tenon's workers. Under `nameOverride`, only its container and its affinity show that."""
    required = pod.spec.affinity.node_affinity.required
    clauses = (each for term in (required.node_selector_terms if required else ()) for each in term.match_expressions)
    needs_a_fixed_node = any((each.key, each.operator) == (names.NODE_POOL, "DoesNotExist") for each in clauses)
    renamed = needs_a_fixed_node and any(each.name == "controller" for each in pod.spec.containers)
    return pod.labels[_COMPONENT] == "worker" and (pod.labels.get(_NAME) == "tenon" or renamed)


def _default_pods() -> list[Pod]:
    pods = []
    for component, (replicas, cpu, memory) in COMPONENTS.items():
        resources = ResourceRequirements.model_validate({"requests": {"cpu": cpu, "memory": memory}})
        spec = PodSpec(containers=(Container(name=component, resources=resources),), tolerations=(TOLERATION,))
        owner = OwnerReference(kind="ReplicaSet", name=f"tenon-{component}", controller=True)
        for number in range(replicas):
            metadata = ObjectMeta(
                name=f"{owner.name}-{number}",
                namespace="kube-system",
                labels={_NAME: "tenon", _COMPONENT: component},
                owner_references=(owner,),
            )
            pods.append(Pod(metadata=metadata, spec=spec, status=PENDING))
    return pods
