"""Whether another Karpenter is running. Two would buy for the same pods, and delete each other's machines."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from domain.apis.core import Lease

LEADER_LEASE = "tenon-leader"
KARPENTER_LEASE = "karpenter-leader-election"


def other_controller(leases: Iterable[Lease], now: datetime, seen_renewed: Mapping[str, datetime] = {}) -> str:
    """Says who holds one of the Leases, if anyone. `seen_renewed` is by our clock, as the holder's may be behind."""
    for lease in leases:
        renewed = max(filter(None, (lease.spec.renew_time, seen_renewed.get(lease.key))), default=None)
        lasts = timedelta(seconds=lease.spec.lease_duration_seconds)
        if lease.spec.holder_identity and renewed and now - renewed < lasts:
            return f"another Karpenter ({lease.spec.holder_identity}) holds the Lease {lease.key}"
    return ""
