"""The account's objects as the API shows them."""

import time
from datetime import UTC, datetime
from typing import Any

from sandbox.linode.account import Account, Instance, Pool, PoolNode

DEFAULT_FIREWALL = 900
REGIONS = {
    "us-ord": ("Chicago, IL", "us"),
    "us-east": ("Newark, NJ", "us"),
    "us-iad": ("Washington, DC", "us"),
    "us-lax": ("Los Angeles, CA", "us"),
    "id-cgk": ("Jakarta, ID", "id"),
    "br-gru": ("Sao Paulo, BR", "br"),
}


def region_json(account: Account, region: str) -> dict[str, Any]:
    label, country = REGIONS[region]
    return {
        "id": region,
        "label": label,
        "country": country,
        "status": "ok",
        "site_type": "core",
        "capabilities": [
            "Linodes",
            "Block Storage",
            "Kubernetes",
            "Kubernetes Enterprise",
            *([] if region in account.belongings.regions_without_metadata else ["Metadata"]),
            "VPCs",
            "Placement Group",
            "Disk Encryption",
        ],
    }


def availability_json(account: Account, region: str) -> list[dict[str, Any]]:
    # Linode lists only its scarce plans, and an unlisted plan counts as available.
    return [
        {"region": region, "plan": plan.id, "available": plan.id not in account.listed_unavailable}
        for plan in account.plans.values()
        if plan.plan_class in ("premium", "gpu") or plan.id in account.listed_unavailable
    ]


def cluster_json(account: Account) -> dict[str, Any]:
    cluster = account.cluster
    return {
        "id": cluster.id,
        "label": cluster.label,
        "region": cluster.region,
        "k8s_version": cluster.k8s_version,
        **({"tier": cluster.tier} if account.assume.shows_tier else {}),
        "status": "ready",
        "control_plane": {"high_availability": False},
        "apl_enabled": False,
        "tags": [],
        "created": _timestamp(cluster.created),
        "updated": _timestamp(cluster.created),
    }


def pool_json(account: Account, pool: Pool) -> dict[str, Any]:
    nodes = [node_json(account, node) for node in pool.nodes if time.time() >= node.listed_at]
    nodes += [{"id": f"{pool.id}-{n:012x}", "instance_id": None, "status": "not_ready"} for n in range(pool.unfilled)]
    upgrades = {"k8s_version": pool.k8s_version or account.cluster.k8s_version, "update_strategy": pool.update_strategy}
    firewall = {"firewall_id": pool.firewall_id or (DEFAULT_FIREWALL if account.assume.shows_default_firewall else 0)}
    return {
        **({**upgrades, **firewall} if account.cluster.enterprise else {}),
        "id": pool.id,
        "type": pool.type,
        "label": pool.label,
        "count": pool.count,
        "nodes": nodes,
        "disks": [],
        "autoscaler": {"enabled": pool.autoscales, "min": pool.count, "max": pool.count},
        "labels": pool.labels,
        "taints": pool.taints,
        "tags": pool.tags,
        "disk_encryption": pool.disk_encryption,
        "locks": pool.locks,
    }


def node_json(account: Account, node: PoolNode) -> dict[str, Any]:
    return {
        "id": node.id,
        "instance_id": node.instance_id if time.time() >= node.named_at else None,
        "status": "ready" if account.instances[node.instance_id].status == "running" else "not_ready",
    }


def instance_json(account: Account, instance: Instance) -> dict[str, Any]:
    plan, plain = account.plans[instance.type].to_json(), instance.plain
    return {
        "id": instance.id,
        "label": instance.label,
        "status": instance.shown_status,
        "type": instance.type,
        "region": plain.region if plain else account.cluster.region,
        "image": plain.image if plain else "linode/debian12",
        "group": "",
        "created": _timestamp(instance.created),
        "updated": _timestamp(instance.created),
        "ipv4": [instance.public_ip, instance.private_ip],
        "ipv6": None,
        "tags": instance.tags,
        "specs": {name: plan[name] for name in ("vcpus", "memory", "disk", "transfer", "gpus", "accelerated_devices")},
        "lke_cluster_id": None if plain else account.cluster.id,
        "placement_group": {"id": plain.placement_group} if plain and plain.placement_group else None,
        "disk_encryption": plain.disk_encryption if plain else "disabled",
        "has_user_data": bool(plain and plain.user_data),
        "host_uuid": instance.host_uuid,
        "interface_generation": plain.interface_generation if plain else "legacy_config",
        "locks": instance.locks,
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")
