"""Which NodeClaims have a machine that someone has locked against deletion."""

from collections.abc import Collection, Iterable, Iterator

from domain.apis.names import DELETE_LOCK
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.machine import Machine, instance_id


def lock_changes(machines: Iterable[Machine], claims: Collection[NodeClaim]) -> Iterator[tuple[NodeClaim, str | None]]:
    """Yields each claim whose annotation is out of date, with its new value, or None to remove it.

    A listing can be short, so a claim whose machine is not in it keeps what it has.
    """
    by_instance = {instance: machine for machine in machines for instance in machine.instance_ids}
    for claim in claims:
        machine = by_instance.get(instance_id(claim.status.provider_id) or 0)
        if machine and claim.ours and (lock := machine.delete_lock or None) != claim.annotations.get(DELETE_LOCK):
            yield claim, lock
