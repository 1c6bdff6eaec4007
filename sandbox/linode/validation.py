"""The rules that Linode applies to a request's fields. Each check returns the value to store."""

import re
from collections.abc import Mapping

from sandbox.linode.account import Cluster, Taint
from sandbox.linode.assumptions import Assumptions
from sandbox.linode.refusals import invalid

NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
RESERVED_DOMAINS = ("kubernetes.io", "linode.com")
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
POOL_SIZES = range(1, 101)
VERSION = re.compile(r"1\.([1-9][0-9]?)|v1\.([1-9][0-9]?)\.([0-9]{1,3})\+lke([0-9]{1,3})")


def checked_count(count: object) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count not in POOL_SIZES:
        raise invalid("count", f"Must be an integer from {POOL_SIZES[0]} to {POOL_SIZES[-1]}")
    return count


def checked_tags(tags: object) -> list[str]:
    if tags is None:
        return []
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise invalid("tags", "Must be a list of strings")
    if not all(3 <= len(tag) <= 50 for tag in tags):
        raise invalid("tags", "Length must be 3-50 characters")
    return list(dict.fromkeys(tags))


def checked_labels(labels: object, assume: Assumptions) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, dict):
        raise invalid("labels", "Must be an object")
    for key, value in labels.items():
        _check_key("labels", key, assume, longest=128)
        _check_value("labels", value)
    return dict(labels)


def checked_taints(taints: object, assume: Assumptions) -> list[Taint]:
    if taints is None:
        return []
    if not isinstance(taints, list) or not all(isinstance(taint, dict) for taint in taints):
        raise invalid("taints", "Must be a list of objects")
    for taint in taints:
        if missing := [name for name in ("key", "value", "effect") if name not in taint]:
            raise invalid("taints", f"{missing[0]} is required")
        # Linode's schema says 63 and its prose says more. A client must survive the stricter reading.
        _check_key("taints", taint["key"], assume, longest=63 if assume.refuses_reserved_keys else 317)
        _check_value("taints", taint["value"])
        _check_not_reserved("taints", taint["value"])
        if taint["effect"] not in EFFECTS:
            raise invalid("taints", f"effect must be one of {', '.join(EFFECTS)}")
    return [{name: taint[name] for name in ("key", "value", "effect")} for taint in taints]


def checked_upgrades(body: Mapping[str, object], cluster: Cluster, assume: Assumptions) -> tuple[str, str]:
    """A new pool's Kubernetes version and update strategy."""
    version, strategy = body.get("k8s_version"), body.get("update_strategy")
    if not cluster.enterprise and (version or strategy):
        raise invalid("k8s_version" if version else "update_strategy", "Only supported for LKE Enterprise")
    if cluster.enterprise and version is None and assume.needs_pool_version:
        raise invalid("k8s_version", "k8s_version is required")
    if version not in (None, cluster.k8s_version):
        raise invalid("k8s_version", "Must match the version of the control plane")
    if strategy not in (None, "on_recycle", "rolling_update"):
        raise invalid("update_strategy", "Must be one of on_recycle, rolling_update")
    return str(version or ""), str(strategy or "rolling_update")


def checked_cluster_version(version: object, cluster: Cluster) -> str:
    """An upgrade goes forward, by one minor version at most. Only Enterprise names patch versions."""
    found = VERSION.fullmatch(version) if isinstance(version, str) else None
    if found is None or (found[2] and not cluster.enterprise):
        raise invalid("k8s_version", "k8s_version is not valid")
    wanted, current = (tuple(map(int, re.findall("[0-9]+", each))) for each in (found[0], cluster.k8s_version))
    if wanted == current[: len(wanted)]:
        return cluster.k8s_version
    if wanted < current:
        raise invalid("k8s_version", "A cluster cannot be downgraded")
    if wanted[1] > current[1] + 1:
        raise invalid("k8s_version", "A cluster can only be upgraded to the next minor version")
    return f"v{found[0]}.0+lke1" if cluster.enterprise and found[1] else found[0]


def checked_encryption(body: Mapping[str, object], assume: Assumptions) -> str:
    encryption = body.get("disk_encryption", "enabled" if assume.encrypts_pools_by_default else "disabled")
    if encryption not in ("enabled", "disabled"):
        raise invalid("disk_encryption", "Must be one of enabled, disabled")
    return str(encryption)


def _check_key(field: str, key: object, assume: Assumptions, *, longest: int) -> None:
    if not isinstance(key, str):
        raise invalid(field, "A key must be a string")
    parts = key.split("/")
    longest_name = 63 if len(parts) == 1 else 62
    if len(parts) > 2 or len(key) > longest or len(parts[-1]) > longest_name or not all(map(NAME.fullmatch, parts)):
        raise invalid(field, f"{key} is not a valid key")
    if assume.refuses_reserved_keys:
        _check_not_reserved(field, key)


def _check_value(field: str, value: object) -> None:
    if not isinstance(value, str) or len(value) > 63 or (value and not NAME.fullmatch(value)):
        raise invalid(field, f"{value} is not a valid value")


def _check_not_reserved(field: str, text: str) -> None:
    if any(domain in text for domain in RESERVED_DOMAINS):
        raise invalid(field, f"{text} uses a reserved domain")
