"""The Linode tags that mark a pool or an instance as ours. All but the claim tag are the Go provider's."""

from collections.abc import Collection, Iterable

from domain import names
from domain.wire.nodeclaim import NodeClaim

SHORTEST_TAG = 3
LONGEST_TAG = 50

_CLAIM_UID = "tenon/claim"
_CLAIM_NAME = f"{names.KARPENTER}/nodeclaim"
_MANAGED = f"{names.LINODE}/lke-managed"
_CLUSTER = "lke-cluster-name"
_NODE_NAME = "Name"
RESERVED_TAG_KEYS = (names.NODE_POOL, names.NODE_CLASS, _CLAIM_UID, _CLAIM_NAME, _MANAGED, _CLUSTER, _NODE_NAME)


def _owned_tag(cluster_name: str) -> str:
    return f"kubernetes.io/cluster/{cluster_name}=owned"


LONGEST_CLUSTER_NAME = LONGEST_TAG - len(_owned_tag(""))
LONGEST_POOL_NAME = LONGEST_TAG - len(f"{names.NODE_POOL}=")
LONGEST_CLASS_NAME = LONGEST_TAG - len(f"{names.NODE_CLASS}=")


def claim_key(uid: str) -> str:
    """A claim's UID as it stands in a tag."""
    return uid.replace("-", "")


def pool_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    return [*_shared_tags(claim, cluster_name), f"{_CLAIM_UID}={claim_key(claim.metadata.uid)}"]


def is_our_pool(tags: Collection[str], cluster_name: str) -> bool:
    return f"{_MANAGED}=true" in tags and _owned_tag(cluster_name) in tags


def tagged_claim(tags: Iterable[str]) -> str | None:
    """The key of the claim that a pool was bought for. The Go provider's pools have none."""
    return next((tag.partition("=")[2] for tag in tags if tag.startswith(f"{_CLAIM_UID}=")), None)


def without_claim_tag(tags: Iterable[str]) -> list[str]:
    return [tag for tag in tags if tagged_claim([tag]) is None]


def instance_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    tags = [*_shared_tags(claim, cluster_name), f"{_CLAIM_NAME}={_shortened(claim.name)}"]
    node_tag = f"{_NODE_NAME}={claim.status.node_name}"
    return [*tags, node_tag] if claim.status.node_name and len(node_tag) <= LONGEST_TAG else tags


def _shared_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    return [
        f"{names.NODE_POOL}={claim.pool_name}",
        f"{names.NODE_CLASS}={claim.spec.node_class_ref.name}",
        f"{_MANAGED}=true",
        f"{_CLUSTER}={cluster_name}",
        _owned_tag(cluster_name),
    ]


def _shortened(claim_name: str) -> str:
    """The Go provider's way to fit a name in a tag: its start, then its 32-bit FNV-1a hash."""
    if len(f"{_CLAIM_NAME}={claim_name}") <= LONGEST_TAG:
        return claim_name
    digest = 0x811C9DC5
    for byte in claim_name.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return f"{claim_name[:18]}-{digest:08x}"
