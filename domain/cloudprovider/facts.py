"""What Linode has said of the LKE cluster and, in instance mode, of the things that classes name."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from domain.apis.nodeclass import InstanceSettings

_MOST_NODES = {False: 250, True: 500}


class Reference(NamedTuple):
    kind: Literal["cluster", "region", "image", "firewall", "VPC", "placement group"]
    id: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.id}".strip()


CLUSTER = Reference("cluster")


class Subnet(BaseModel, frozen=True):
    id: int
    has_ipv6: bool = False


class Finding(BaseModel, frozen=True):
    """What a look-up found. Each kind of thing fills the fields that it has."""

    exists: bool = True
    # Why it could not be looked at, or for the cluster, why it cannot be joined.
    refusal: str = ""
    label: str = ""
    region: str = ""
    status: str = ""
    deprecated: bool = False
    size: int = 0
    capabilities: tuple[str, ...] = ()
    subnets: tuple[Subnet, ...] = ()
    # Of the cluster's API server.
    version: str = ""


class InstanceFacts(BaseModel, frozen=True):
    dry_run: bool = True
    # By reference.
    findings: Mapping[str, Finding] = Field(default_factory=dict)
    # For a command, which cannot look anything up, and may be shown a class that the worker has never seen.
    trusting: bool = False

    def needed(self, settings: InstanceSettings, region: str) -> list[Reference]:
        # No create call can be written without the first two, so they are looked up whatever DISABLE_DRY_RUN says.
        references = [CLUSTER, *([Reference("VPC", str(settings.vpc_id))] if settings.vpc_id else [])]
        if self.dry_run:
            references += [Reference("region", region), Reference("image", settings.image)]
            references += [Reference("firewall", str(settings.firewall_id))] if settings.firewall_id else []
            group = settings.placement_group
            references += [Reference("placement group", str(group.id))] if group else []
        return references

    def of(self, reference: Reference) -> Finding | None:
        return self.findings.get(str(reference))

    def subnet_for(self, settings: InstanceSettings) -> Subnet | None:
        """Returns the subnet that the class names, or else the oldest suitable one."""
        vpc = self.of(Reference("VPC", str(settings.vpc_id)))
        usable = (
            subnet
            for subnet in (vpc.subnets if vpc else ())
            if settings.subnet_id in (0, subnet.id) and (subnet.has_ipv6 or not settings.ipv6_options.wanted)
        )
        return min(usable, key=lambda subnet: subnet.id, default=None)


class LkeFacts(BaseModel, frozen=True):
    enterprise: bool = False
    # The control plane's, such as 1.34 or v1.33.6+lke7. Empty if the cluster is not LKE's.
    k8s_version: str = ""
    # False with DISABLE_DRY_RUN.
    dry_run: bool = True
    # Why Linode would refuse a create call with this token. It comes from the dry run.
    refusal: str = ""

    @property
    def most_nodes(self) -> int:
        return _MOST_NODES[self.enterprise]
