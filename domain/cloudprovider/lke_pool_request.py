"""The body of the call that buys a claim its one-node LKE pool."""

from collections.abc import Iterable, Mapping

from domain.apis import names
from domain.apis.meta import Json, Taint
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import lke_pool_tags

_RESERVED_DOMAINS = ("kubernetes.io", "linode.com")
_LONGEST_PREFIXED_KEY = 128
_LONGEST_NAME_AFTER_PREFIX = 62
_LONGEST_TAINT_KEY = 63


def lke_pool_request(claim: NodeClaim, instance_type: str, labels: Mapping[str, str], cluster_name: str) -> Json:
    """Returns the create call's body. Labels and taints that LKE might refuse are added at registration instead.

    Startup taints are never sent: LKE would put them back for as long as the pool exists.
    """
    return {
        "type": instance_type,
        "count": 1,
        "tags": lke_pool_tags(claim, cluster_name),
        "labels": {key: value for key, value in labels.items() if _lke_accepts(key)},
        "taints": list(map(lke_taint, lke_taints(claim.spec.taints))),
    }


def lke_taints(taints: Iterable[Taint]) -> list[Taint]:
    return [
        each
        for each in taints
        if len(each.key) <= _LONGEST_TAINT_KEY
        and not _reserved(each.key)
        and not _reserved(each.value)
        # LKE would put it back after registration has lifted it.
        and each.key != names.UNREGISTERED_TAINT
    ]


def lke_taint(taint: Taint) -> Json:
    return {"key": taint.key, "value": taint.value, "effect": taint.effect}


def enterprise_fields(k8s_version: str) -> Json:
    # With a rolling update LKE would replace the node itself, past budgets and pauses. A new version is drift.
    return {"update_strategy": "on_recycle", "k8s_version": k8s_version}


def _reserved(text: str) -> bool:
    return any(domain in text for domain in _RESERVED_DOMAINS)


def _lke_accepts(key: str) -> bool:
    too_long = len(key) > _LONGEST_PREFIXED_KEY or len(key.partition("/")[2]) > _LONGEST_NAME_AFTER_PREFIX
    return not too_long and not _reserved(key)
