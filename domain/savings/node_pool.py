"""The NodePool and class that an estimate assumes for a cluster that has none."""

from collections.abc import Iterable
from dataclasses import dataclass

from domain.apis import names
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.savings.nodes import BilledNode

SHARED_CLASS = "standard"
_DEDICATED_CLASSES = ("dedicated", "highmem", "premium")
# As in examples/nodepool.yaml. Larger nodes cost no less for each vCPU, and take more pods with them when they fail.
_MOST_VCPUS = 32
_NAME = "default"


def has_dedicated_cpus(node: BilledNode) -> bool:
    return node.linode_type is not None and node.linode_type.family in _DEDICATED_CLASSES


@dataclass(frozen=True)
class AssumedPool:
    # The input's LinodeNodeClass, if it has one.
    given_class: str
    # Classes such as gpu, which are allowed only where the cluster has them today.
    special_classes: tuple[str, ...]
    most_vcpus: int
    shared_cpus: bool = True

    @classmethod
    def like(cls, nodes: Iterable[BilledNode], given_class: str) -> "AssumedPool":
        types = [node.linode_type for node in nodes if node.linode_type and node.linode_type.runs_on_lke]
        special = {each.family for each in types} - {SHARED_CLASS, *_DEDICATED_CLASSES}
        return cls(given_class, tuple(sorted(special)), max([_MOST_VCPUS, *(each.vcpus for each in types)]))

    @property
    def classes(self) -> list[str]:
        return [*([SHARED_CLASS] if self.shared_cpus else []), *_DEDICATED_CLASSES, *self.special_classes]

    @property
    def node_pool(self) -> NodePool:
        return NodePool.model_validate(self.manifests()[-1])

    @property
    def node_classes(self) -> list[LinodeNodeClass]:
        return [LinodeNodeClass.model_validate(each) for each in self.manifests()[:-1]]

    def manifests(self) -> list[Json]:
        """Returns what to apply: the class, unless the input has one, and then the NodePool."""
        node_class = {
            "apiVersion": f"{names.LINODE}/v1alpha1",
            "kind": names.NODE_CLASS_KIND,
            "metadata": {"name": _NAME},
            "spec": {},
        }
        node_spec = {
            "nodeClassRef": {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": self.given_class or _NAME},
            "requirements": [
                {"key": names.INSTANCE_CLASS, "operator": "In", "values": self.classes},
                {"key": names.INSTANCE_CPU, "operator": "Lte", "values": [str(self.most_vcpus)]},
            ],
        }
        disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "10s"}
        node_pool = {
            "apiVersion": f"{names.KARPENTER}/v1",
            "kind": "NodePool",
            "metadata": {"name": _NAME},
            "spec": {"template": {"spec": node_spec}, "disruption": disruption},
        }
        return [node_pool] if self.given_class else [node_class, node_pool]
