"""What Linode's documentation and recordings leave open. Each has a switch, so that a client is tested both ways."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Assumptions:
    sold_out_reply: Literal["403", "400", "empty pool"] = "403"
    """`empty pool` is a 200 whose node never gets its instance."""
    refuses_reserved_keys: bool = True
    """Label and taint keys that contain kubernetes.io or linode.com, and taint keys over 63 characters."""
    deletes_pool_with_last_node: bool = False
    """Otherwise deleting a pool's last node is refused."""
    deletion_seconds: float = 0
    """How long a deleted instance can still be read."""
    shows_tier: bool = True
    pages_availability: bool = False
    recycle_keeps_node_id: bool = False
    names_nodes_after_pool: bool = True
    """Whether a Node is `lke<cluster>-<pool node>`. That is recorded only for the standard tier."""
    taints_uninitialized: bool = True
    """Whether a new Node has the cloud controller's taint."""
