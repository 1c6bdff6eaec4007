"""What each API call does to the account. A handler's name is its operation's name in the ledger."""

import time

from sandbox.linode import replies
from sandbox.linode.account import Account
from sandbox.linode.plain_operations import PLAIN_OPERATIONS
from sandbox.linode.refusals import ACCOUNT_LIMIT, SOLD_OUT, Refusal, check_not_gated, check_unlocked, invalid
from sandbox.linode.routing import INSTANCE, Json, Operation, Request, found
from sandbox.linode.validation import (
    checked_cluster_version,
    checked_count,
    checked_encryption,
    checked_labels,
    checked_tags,
    checked_taints,
    checked_upgrades,
)


def list_types(request: Request) -> list[Json]:
    return [plan.to_json() for plan in request.account.plans.values()]


def get_type(request: Request) -> Json:
    return found(request.account.plans.get(request.path["type"])).to_json()


def list_regions(request: Request) -> list[Json]:
    return [replies.region_json(request.account, region) for region in replies.REGIONS]


def get_region(request: Request) -> Json:
    return replies.region_json(request.account, request.region())


def list_availability(request: Request) -> list[Json]:
    return [row for region in replies.REGIONS for row in replies.availability_json(request.account, region)]


def get_availability(request: Request) -> list[Json] | Json:
    rows = replies.availability_json(request.account, request.region())
    return (
        {"data": rows, "page": 1, "pages": 1, "results": len(rows)}
        if request.account.assume.pages_availability
        else rows
    )


def list_clusters(request: Request) -> list[Json]:
    return [replies.cluster_json(request.account)]


def get_cluster(request: Request) -> Json:
    request.check_cluster()
    return replies.cluster_json(request.account)


def update_cluster(request: Request) -> Json:
    request.check_cluster()
    if "k8s_version" in request.body:
        request.account.upgrade(checked_cluster_version(request.body["k8s_version"], request.account.cluster))
    return replies.cluster_json(request.account)


def recycle_cluster(request: Request) -> Json:
    request.check_cluster()
    request.account.recycle_pools(request.account.pools.values())
    return {}


def list_pools(request: Request) -> list[Json]:
    request.check_cluster()
    return [replies.pool_json(request.account, pool) for pool in request.account.pools.values()]


def get_pool(request: Request) -> Json:
    return replies.pool_json(request.account, request.pool())


def create_pool(request: Request) -> Json:
    request.check_cluster()
    account, body = request.account, request.body
    plan = account.plans.get(str(body.get("type")))
    if plan is None:
        raise invalid("type", "A valid plan type by that ID was not found")
    if not plan.runs_on_lke:
        raise invalid("type", f"{plan.id} is not supported for LKE")
    check_not_gated(plan.is_gated(enterprise=account.cluster.enterprise), account.assume)
    count = checked_count(body.get("count"))
    tags = checked_tags(body.get("tags"))
    labels = checked_labels(body.get("labels"), account.assume)
    taints = checked_taints(body.get("taints"), account.assume)
    version, strategy = checked_upgrades(body, account.cluster, account.assume)
    encryption = checked_encryption(body, account.assume)
    _check_room(account, plan.id, count)
    filled = 0 if account.is_sold_out(plan.id) else count
    pool = account.add_pool(plan.id, filled, account.stored_tags(tags, creating=True), labels, taints)
    pool.unfilled, pool.k8s_version, pool.update_strategy = count - filled, version, strategy
    pool.label, pool.disk_encryption = str(body.get("label") or ""), encryption
    return replies.pool_json(account, pool)


def update_pool(request: Request) -> Json:
    account, pool, body = request.account, request.pool(), request.body
    count = checked_count(body.get("count", pool.count))
    tags = checked_tags(body["tags"]) if "tags" in body else pool.tags
    labels = checked_labels(body["labels"], account.assume) if "labels" in body else pool.labels
    taints = checked_taints(body["taints"], account.assume) if "taints" in body else pool.taints
    if count > pool.count:
        _check_room(account, pool.type, count - pool.count)
    pool.tags = account.stored_tags(tags) if "tags" in body else tags
    pool.labels, pool.taints = labels, taints
    account.resize_pool(pool, count)
    if account.datacenter:
        account.datacenter.pool_changed(pool)
    return replies.pool_json(account, pool)


def delete_pool(request: Request) -> Json:
    pool = request.pool()
    check_unlocked(pool.locks, request.account.assume)
    if len(request.account.pools) == 1 and not request.account.cluster.enterprise:
        raise Refusal(400, "A cluster must have at least one node pool")
    request.account.remove_pool(pool.id)
    return {}


def recycle_pool(request: Request) -> Json:
    request.account.recycle_pools([request.pool()])
    return {}


def get_node(request: Request) -> Json:
    _, node = request.node()
    return replies.node_json(request.account, node)


def delete_node(request: Request) -> Json:
    pool, node = request.node()
    if request.account.assume.pool_lock_covers_nodes or pool.count == 1:
        check_unlocked(pool.locks, request.account.assume)
    if pool.count > 1:
        request.account.remove_node(pool, node)
    elif request.account.assume.deletes_pool_with_last_node:
        request.account.remove_pool(pool.id)
    else:
        raise Refusal(400, "A node pool must have at least one node")
    return {}


def recycle_node(request: Request) -> Json:
    request.account.recycle_node(*request.node())
    return {}


def list_instances(request: Request) -> list[Json]:
    return [replies.instance_json(request.account, instance) for instance in request.account.instances.values()]


def get_instance(request: Request) -> Json:
    deleted, until = request.account.lingering.get(int(request.path["instance"]), (None, 0.0))
    return replies.instance_json(request.account, deleted if deleted and time.time() < until else request.instance())


def update_instance(request: Request) -> Json:
    instance = request.instance()
    if "tags" in request.body:
        instance.tags = request.account.stored_tags(checked_tags(request.body["tags"]))
    return replies.instance_json(request.account, instance)


def delete_instance(request: Request) -> Json:
    instance = request.instance()
    check_unlocked(instance.locks, request.account.assume)
    if instance.plain:
        request.account.remove_instance(instance.id)
        return {}
    # LKE builds a replacement for an instance that is deleted from under its pool.
    request.account.recycle_node(*request.node_where(lambda node: node.instance_id == instance.id))
    return {}


def _check_room(account: Account, plan: str, more: int) -> None:
    total = len(account.instances) + more
    if sum(len(pool.nodes) for pool in account.pools.values()) + more > account.node_cap:
        raise invalid("count", f"A cluster may have at most {account.node_cap} nodes")
    if account.instance_limit is not None and total > account.instance_limit:
        raise Refusal(400, ACCOUNT_LIMIT)
    if account.is_sold_out(plan) and account.assume.sold_out_reply != "empty pool":
        raise Refusal(int(account.assume.sold_out_reply), SOLD_OUT)


CLUSTER = "/lke/clusters/{cluster}"
POOL = CLUSTER + "/pools/{pool:[0-9]+}"
NODE = CLUSTER + "/nodes/{node}"
INSTANCE_FILTERS = ("id", "label", "tags", "region", "image", "ipv4", "group", "interface_generation")

OPERATIONS = (
    Operation("GET", "/linode/types", list_types, ("label", "class", "vcpus", "memory", "disk", "gpus"), public=True),
    Operation("GET", "/linode/types/{type}", get_type, public=True),
    Operation("GET", "/regions", list_regions, ("site_type",), public=True),
    Operation("GET", "/regions/availability", list_availability, ("region", "plan", "available"), public=True),
    Operation("GET", "/regions/{region}", get_region, public=True),
    Operation("GET", "/regions/{region}/availability", get_availability, public=True),
    Operation("GET", "/lke/clusters", list_clusters, ("label", "region", "tier", "k8s_version", "tags")),
    Operation("GET", CLUSTER, get_cluster),
    Operation("PUT", CLUSTER, update_cluster),
    Operation("POST", CLUSTER + "/recycle", recycle_cluster),
    Operation("GET", CLUSTER + "/pools", list_pools, ("id", "tags")),
    Operation("POST", CLUSTER + "/pools", create_pool),
    Operation("GET", POOL, get_pool),
    Operation("PUT", POOL, update_pool),
    Operation("DELETE", POOL, delete_pool),
    Operation("POST", POOL + "/recycle", recycle_pool),
    Operation("GET", NODE, get_node),
    Operation("DELETE", NODE, delete_node),
    Operation("POST", NODE + "/recycle", recycle_node),
    Operation("GET", "/linode/instances", list_instances, INSTANCE_FILTERS),
    Operation("GET", INSTANCE, get_instance),
    Operation("PUT", INSTANCE, update_instance),
    Operation("DELETE", INSTANCE, delete_instance),
    *PLAIN_OPERATIONS,
)
