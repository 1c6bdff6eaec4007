"""The Linode tags that mark a pool or an instance as ours. All but those under tenon/ are the Go provider's."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from domain.apis import names
from domain.apis.nodeclaim import NodeClaim

SHORTEST_TAG = 3
LONGEST_TAG = 50

_CLAIM_UID = "tenon/claim"
_CLAIM_NAME = f"{names.KARPENTER}/nodeclaim"
_MANAGED = f"{names.LINODE}/lke-managed"
MANAGED_TAG = f"{_MANAGED}=true"
_CLUSTER = "lke-cluster-name"
_CLUSTER_UID = "tenon/cluster"
_NODE_NAME = "Name"
RESERVED_TAG_KEYS = (
    names.NODE_POOL,
    names.NODE_CLASS,
    _CLAIM_UID,
    _CLAIM_NAME,
    _MANAGED,
    _CLUSTER,
    _CLUSTER_UID,
    _NODE_NAME,
)
LONGEST_POOL_NAME = LONGEST_TAG - len(f"{names.NODE_POOL}=")
LONGEST_CLASS_NAME = LONGEST_TAG - len(f"{names.NODE_CLASS}=")


def _owned_tag(cluster_name: str) -> str:
    return f"kubernetes.io/cluster/{cluster_name}=owned"


LONGEST_CLUSTER_NAME = LONGEST_TAG - len(_owned_tag(""))


def claim_key(uid: str) -> str:
    """A claim's UID as it stands in a tag."""
    return uid.replace("-", "")


def lke_pool_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    return [*_shared_tags(claim, cluster_name), claim_tag(claim)]


def tags_of_every_lke_pool(cluster_name: str) -> list[str]:
    return [MANAGED_TAG, f"{_CLUSTER}={cluster_name}", _owned_tag(cluster_name)]


def claim_tag(claim: NodeClaim) -> str:
    return f"{_CLAIM_UID}={claim_key(claim.metadata.uid)}"


def is_our_lke_pool(tags: Collection[str], cluster_name: str) -> bool:
    return MANAGED_TAG in tags and _owned_tag(cluster_name) in tags


def tagged_claim(tags: Iterable[str]) -> str | None:
    """The key of the claim that a pool or a plain Linode was bought for. The Go provider's have none."""
    return next((tag.partition("=")[2] for tag in tags if tag.startswith(f"{_CLAIM_UID}=")), None)


def without_claim_tag(tags: Iterable[str]) -> list[str]:
    return [tag for tag in tags if tagged_claim([tag]) is None]


def instance_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    """Returns the tags for the instance of an LKE pool."""
    return [*_shared_tags(claim, cluster_name), *_name_tags(claim)]


@dataclass(frozen=True)
class Ownership:
    """Tells whose a plain Linode is. Clusters can share a name, so Tenon also tags its own with the cluster's UID."""

    cluster_name: str
    # That of the namespace kube-system, which lasts as long as the cluster.
    cluster_uid: str

    @property
    def name_tag(self) -> str:
        return _owned_tag(self.cluster_name)

    @property
    def uid_tag(self) -> str:
        return f"{_CLUSTER_UID}={claim_key(self.cluster_uid)}"

    def descriptive_tags(self, claim: NodeClaim) -> list[str]:
        """Returns a Linode's tags. The class tag is left out, as it would cut a class's name to 13 characters."""
        pool = f"{names.NODE_POOL}={claim.pool_name}"
        return [pool, f"{_CLUSTER}={self.cluster_name}", self.name_tag, *_name_tags(claim)]

    def new_tags(self, claim: NodeClaim) -> list[str]:
        return [*self.descriptive_tags(claim), self.uid_tag, claim_tag(claim)]

    def is_ours(self, tags: Collection[str]) -> bool:
        """Whether Tenon bought it for this cluster, or the Go provider's instance mode did for one of its name."""
        return self.uid_tag in tags or (self._has_our_name(tags) and not _has_key(tags, _CLUSTER_UID))

    def is_a_namesakes(self, tags: Collection[str]) -> bool:
        return self._has_our_name(tags) and not self.is_ours(tags)

    def _has_our_name(self, tags: Collection[str]) -> bool:
        named = self.name_tag in tags and f"{_CLUSTER}={self.cluster_name}" in tags
        return named and _has_key(tags, names.NODE_POOL) and not _has_key(tags, _MANAGED)


def _has_key(tags: Iterable[str], key: str) -> bool:
    return any(tag.startswith(f"{key}=") for tag in tags)


def _name_tags(claim: NodeClaim) -> list[str]:
    tags = [f"{_CLAIM_NAME}={_shortened(claim.name)}"]
    node_tag = f"{_NODE_NAME}={claim.status.node_name}"
    return [*tags, node_tag] if claim.status.node_name and len(node_tag) <= LONGEST_TAG else tags


def _shared_tags(claim: NodeClaim, cluster_name: str) -> list[str]:
    return [
        f"{names.NODE_POOL}={claim.pool_name}",
        f"{names.NODE_CLASS}={claim.spec.node_class_ref.name}",
        *tags_of_every_lke_pool(cluster_name),
    ]


def _shortened(claim_name: str) -> str:
    """Fits a name in a tag as the Go provider does: its start, then its 32-bit FNV-1a hash."""
    if len(f"{_CLAIM_NAME}={claim_name}") <= LONGEST_TAG:
        return claim_name
    digest = 0x811C9DC5
    for byte in claim_name.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return f"{claim_name[:18]}-{digest:08x}"
