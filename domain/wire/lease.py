"""Leases, by which another Karpenter shows that it is running."""

from domain.wire.meta import NamespacedObject, Time, WireModel


class LeaseSpec(WireModel):
    holder_identity: str = ""
    lease_duration_seconds: int = 15
    renew_time: Time | None = None


class Lease(NamespacedObject):
    spec: LeaseSpec = LeaseSpec()
