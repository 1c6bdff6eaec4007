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
    needs_pool_version: bool = True
    """Whether an Enterprise pool must name its `k8s_version`."""
    upgrades_new_nodes: bool = True
    """Whether a machine that is made after an upgrade of the cluster gets the new version."""
    encrypts_pools_by_default: bool = False
    shows_default_firewall: bool = False
    """Whether an Enterprise pool that names no firewall shows the ID of the one that LKE gives it."""
    keeps_first_spelling: bool = True
    """Whether a tag is shown as the account first met it, whatever its case in the request."""
    tag_filter_ignores_case: bool = True
    tags_outlive_objects: bool = True
    drops_tags: Literal["never", "on create", "always"] = "never"
    """Whether a call succeeds without the tags that it names, as it might for a restricted user."""
    locked_reply: Literal["names the lock", "bare 403"] = "names the lock"
    pool_lock_covers_nodes: bool = True
    gated_plan_reply: Literal["sold", "400", "403", "account limit"] = "sold"
    """For the plans that Cloud Manager hides or gates."""
    interface_refusal: Literal["field", "sentence"] = "field"
    """How an account that allows one kind of network interface refuses the other."""
