"""LinodeNodeClass: the Linode side of a node."""

from collections.abc import Mapping

from pydantic import ConfigDict, Field

from domain.apis.meta import Conditioned, Json, KubeObject, Taint, WireModel


class Kubelet(WireModel):
    model_config = ConfigDict(extra="allow")

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: Mapping[str, str] = Field(default_factory=dict)
    system_reserved: Mapping[str, str] = Field(default_factory=dict)
    eviction_hard: Mapping[str, str] = Field(default_factory=dict)
    eviction_soft: Mapping[str, str] = Field(default_factory=dict)


class NodeClassSpec(WireModel):
    # Every other field is kept as written, for validation and for the drift hash.
    model_config = ConfigDict(extra="allow")

    tags: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    kubelet: Kubelet = Kubelet()
    lke_k8s_version: str = Field(default="", alias="lkeK8sVersion")


class NodeClassStatus(Conditioned):
    linode_images: tuple[Json, ...] = ()


class LinodeNodeClass(KubeObject):
    spec: NodeClassSpec = NodeClassSpec()
    status: NodeClassStatus = NodeClassStatus()
