"""NodePool, which says what may be bought and given back, and NodeOverlay, which changes its prices."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

from pydantic import AliasPath, Field

from domain.apis.duration import DurationText, parse_nillable
from domain.apis.meta import Conditioned, Expression, KubeObject, WireModel
from domain.apis.nodeclaim import NodeClassRef, NodeSpecification
from domain.apis.quantity import ResourceList

# In `limits` and `status.resources`, the count of nodes stands beside the real resources.
NODES = "nodes"


class TemplateMeta(WireModel):
    labels: Mapping[str, str] = Field(default_factory=dict)
    annotations: Mapping[str, str] = Field(default_factory=dict)


class NodeTemplate(WireModel):
    metadata: TemplateMeta = TemplateMeta()
    spec: NodeSpecification


class Budget(WireModel):
    """Kept as written: a budget that cannot be parsed must block disruption, not hide its pool."""

    nodes: str = "10%"
    reasons: tuple[str, ...] | None = None
    schedule: str | None = None
    duration: str | None = None


class DisruptionSettings(WireModel):
    consolidation_policy: Literal["WhenEmptyOrUnderutilized", "WhenEmpty", "Balanced"] = "WhenEmptyOrUnderutilized"
    consolidate_after: DurationText = "0s"
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(WireModel):
    template: NodeTemplate
    disruption: DisruptionSettings = DisruptionSettings()
    limits: ResourceList = Field(default_factory=dict)
    weight: int = 0
    replicas: int | None = None


class NodePoolStatus(Conditioned):
    resources: ResourceList = Field(default_factory=dict)
    nodes: int = 0
    node_class_observed_generation: int = 0


class NodePool(KubeObject):
    spec: NodePoolSpec
    status: NodePoolStatus = NodePoolStatus()

    @property
    def ours(self) -> bool:
        return self.spec.template.spec.node_class_ref.is_linode

    @property
    def class_name(self) -> str:
        return self.spec.template.spec.node_class_ref.name

    @property
    def static(self) -> bool:
        return self.spec.replicas is not None

    @property
    def consolidate_after(self) -> timedelta | None:
        return parse_nillable(self.spec.disruption.consolidate_after)


class PoolOutline(KubeObject):
    """Enough of a NodePool whose spec cannot be read to say so in its status."""

    node_class_ref: NodeClassRef = Field(validation_alias=AliasPath("spec", "template", "spec", "nodeClassRef"))
    status: Conditioned = Conditioned()


class NodeOverlaySpec(WireModel):
    requirements: tuple[Expression, ...] = ()
    price: str | None = None
    price_adjustment: str | None = None
    # As written, so that an amount which cannot be read ends in a condition rather than an unreadable object.
    capacity: Mapping[str, str | int | float] = Field(default_factory=dict)
    weight: int = 0


class NodeOverlay(KubeObject):
    spec: NodeOverlaySpec = NodeOverlaySpec()
    status: Conditioned = Conditioned()
