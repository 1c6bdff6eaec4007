"""NodeOverlay: a price, or extended resources, to assume for some plans."""

from collections.abc import Mapping

from pydantic import Field

from domain.wire.meta import Conditioned, Expression, KubeObject, WireModel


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
