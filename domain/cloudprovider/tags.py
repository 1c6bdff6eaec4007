"""The Linode tags that mark a pool or an instance as ours. All but those under tenon/ are the Go provider's.

Linode takes tags that differ only in case for one tag, and may show the spelling that it met first. So tags are only
ever compared through this module.
"""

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
_OWNED_PREFIX = "kubernetes.io/cluster/"
_OWN_KEYS = (names.NODE_POOL, names.NODE_CLASS, _CLAIM_UID, _CLAIM_NAME, _MANAGED, _CLUSTER, _CLUSTER_UID)
LONGEST_POOL_NAME = LONGEST_TAG - len(f"{names.NODE_POOL}=")
LONGEST_CLASS_NAME = LONGEST_TAG - len(f"{names.NODE_CLASS}=")


def _owned_tag(cluster_name: str) -> str:
    return f"{_OWNED_PREFIX}{cluster_name}=owned"


LONGEST_CLUSTER_NAME = LONGEST_TAG - len(_owned_tag(""))


def has_tag(tags: Iterable[str], tag: str) -> bool:
    return not tags_not_in(tags, [tag])


def tags_not_in(present: Iterable[str], tags: Iterable[str]) -> list[str]:
    known = {tag.lower() for tag in present}
    return [tag for tag in tags if tag.lower() not in known]


def distinct_tags(tags: Iterable[str]) -> list[str]:
    """Returns each tag once, in the first of its spellings."""
    first: dict[str, str] = {}
    for tag in tags:
        first.setdefault(tag.lower(), tag)
    return list(first.values())


def retagged(current: Iterable[str], wanted: Collection[str], applied_before: Iterable[str]) -> list[str] | None:
    """Returns the tags to write so that other people's stay, or None if there is nothing to change."""
    current = list(current)
    tags = distinct_tags([*tags_not_in(tags_not_in(wanted, applied_before), current), *wanted])
    return tags if tags_not_in(current, tags) or tags_not_in(tags, current) else None


def is_reserved(tag: str) -> bool:
    # Nothing is ever looked up by its Name, so a user's `name=web` does no harm.
    return tag.startswith(f"{_NODE_NAME}=") or any(_has_key([tag], key) for key in _OWN_KEYS)


def ownership_tags(tags: Iterable[str]) -> list[str]:
    """Returns those without which Tenon could not find a machine again."""
    keys = (_CLAIM_UID, _CLUSTER_UID, _MANAGED)
    return [tag for tag in tags if tag.lower().startswith(_OWNED_PREFIX) or any(_has_key([tag], key) for key in keys)]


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
    return has_tag(tags, MANAGED_TAG) and has_tag(tags, _owned_tag(cluster_name))


def tagged_claim(tags: Iterable[str]) -> str | None:
    """The key of the claim that a pool or a plain Linode was bought for. The Go provider's have none."""
    return next((tag.partition("=")[2].lower() for tag in tags if _has_key([tag], _CLAIM_UID)), None)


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
        return has_tag(tags, self.uid_tag) or (self._has_our_name(tags) and not _has_key(tags, _CLUSTER_UID))

    def is_a_namesakes(self, tags: Collection[str]) -> bool:
        return self._has_our_name(tags) and not self.is_ours(tags)

    def _has_our_name(self, tags: Collection[str]) -> bool:
        named = has_tag(tags, self.name_tag) and has_tag(tags, f"{_CLUSTER}={self.cluster_name}")
        return named and _has_key(tags, names.NODE_POOL) and not _has_key(tags, _MANAGED)


def _has_key(tags: Iterable[str], key: str) -> bool:
    return any(tag.lower().startswith(f"{key}=") for tag in tags)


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
