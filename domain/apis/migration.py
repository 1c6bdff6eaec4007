"""The annotations by which a user asks for a node to go: `tenon/replace`, and `tenon/migration` on a fixed pool."""

import re
from collections.abc import Iterable
from enum import StrEnum

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json
from domain.apis.patches import annotations_patch
from domain.apis.taints import DISRUPTED, reopening_patch, taints_patch


class Stage(StrEnum):
    """How far the migration of one Node has come. A user writes the first and the last, and the worker the rest."""

    REQUESTED = "requested"
    # One of its pods cannot move, so it stays open and nothing is bought for it.
    KEPT = "kept"
    CLOSED = "closed"
    DRAINED = "drained"
    CANCELLED = "cancelled"


_STAGES = {each.value: each for each in Stage}


def stage_of(node: Node | None) -> Stage | None:
    """Returns None for a Node with no such annotation, with an unknown value, or of no fixed LKE pool."""
    stage = _STAGES.get(node.annotations.get(names.MIGRATION, "")) if node else None
    return stage if node and stage and lke_pool_of(node) and names.NODE_POOL not in node.labels else None


def lke_pool_of(node: Node) -> str:
    pool_id = node.labels.get(names.LKE_POOL_ID, "")
    return pool_id if pool_id.isdecimal() else ""


def migrating_pools(nodes: Iterable[Node]) -> list[str]:
    return sorted({lke_pool_of(node) for node in nodes if stage_of(node)})


def stage_patch(node: Node, stage: Stage | None) -> Json:
    """Returns the patch that records the stage, and closes or reopens the node with it. A cordon is never touched."""
    taints: Json = {}
    if stage is Stage.CLOSED:
        taints = taints_patch(node, add=[DISRUPTED])
    elif stage in (Stage.KEPT, None) and stage_of(node):
        taints = reopening_patch(node)
    metadata = taints.get("metadata", {}) | annotations_patch(node, {names.MIGRATION: stage}).get("metadata", {})
    return {**taints, "metadata": metadata} if metadata else taints


def deletion_command(node: Node) -> str:
    """Returns the command that deletes the node's LKE pool. LKE starts a Node's name with its cluster's ID."""
    cluster = re.match(r"lke(\d+)-", node.name)
    return f"linode-cli lke pool-delete {cluster[1] if cluster else 'CLUSTER_ID'} {lke_pool_of(node)}"


def asks_for_replacement(node: Node | None) -> bool:
    return node is not None and node.annotations.get(names.REPLACE) == "true"
