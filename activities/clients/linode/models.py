"""The parts of Linode's replies that Tenon reads."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from domain.apis.meta import Json, Taint, Time
from domain.cloudprovider.errors import UnknownOutcomeError

_NULL_IS_EMPTY = BeforeValidator(lambda value: value or ())


ReplyT = TypeVar("ReplyT", bound=BaseModel)


class LkeCluster(BaseModel, frozen=True):
    # 0 for a cluster that is not LKE's, which only instance mode can serve.
    id: int
    label: str
    region: str
    tier: str | None = None
    k8s_version: str = ""

    @property
    def description(self) -> str:
        return f"{self.label} (LKE {self.id})" if self.id else f"{self.label} ({self.region})"

    @property
    def enterprise(self) -> bool:
        # Only Enterprise versions look like v1.33.6+lke7, which tells the tier where the API leaves it out.
        return self.tier == "enterprise" or (self.tier is None and "+lke" in self.k8s_version)


class PoolNode(BaseModel, frozen=True):
    # Empty for a machine that its pool does not show yet, and that was found by its tags.
    id: str
    instance_id: int | None = None
    label: str = ""


class Autoscaler(BaseModel, frozen=True):
    enabled: bool = False


class FixedLkePool(BaseModel, frozen=True):
    """All that Tenon reads of someone else's pool."""

    autoscaler: Autoscaler = Autoscaler()


class LkePool(BaseModel, frozen=True):
    id: int
    type: str
    count: int
    tags: Annotated[tuple[str, ...], _NULL_IS_EMPTY] = ()
    taints: Annotated[tuple[Taint, ...], _NULL_IS_EMPTY] = ()
    nodes: Annotated[tuple[PoolNode, ...], _NULL_IS_EMPTY] = ()
    locks: Annotated[tuple[str, ...], _NULL_IS_EMPTY] = ()


class Instance(BaseModel, frozen=True):
    id: int
    label: str = ""
    type: str | None = None
    status: str = ""
    lke_cluster_id: int | None = None
    interface_generation: str | None = None
    created: Time | None = None
    locks: Annotated[tuple[str, ...], _NULL_IS_EMPTY] = ()
    tags: Annotated[tuple[str, ...], _NULL_IS_EMPTY] = ()


class InstanceDisk(BaseModel, frozen=True):
    id: int
    label: str = ""
    filesystem: str = ""
    status: str = ""


class InstanceConfig(BaseModel, frozen=True):
    id: int
    kernel: str = ""
    devices: dict[str, Json | None]
    helpers: Json | None = None

    @property
    def has_network_helper(self) -> bool:
        return bool(self.helpers and self.helpers.get("network"))

    @property
    def disk_ids(self) -> dict[str, int]:
        return {name: device["disk_id"] for name, device in self.devices.items() if device and device.get("disk_id")}


def read_reply(model: type[ReplyT], reply: Json) -> ReplyT:
    try:
        return model.model_validate(reply)
    except ValidationError as error:
        raise UnknownOutcomeError(f"Linode's reply is not a readable {model.__name__}") from error
