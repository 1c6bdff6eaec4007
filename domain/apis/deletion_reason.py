"""The reasons for deleting a claim that are read back from its annotation, so each is written and read here."""

import re

from domain.apis import names
from domain.apis.core import Node
from domain.apis.nodeclaim import NodeClaim

_REPAIR = re.compile(r"repair: (\w+)")
_MACHINE_GONE = re.compile(r"Linode \d+ no longer exists")


def for_repair(fault: str) -> str:
    """`fault` begins with the type of the Node's condition."""
    return f"repair: {fault}"


def repaired_condition(reason: str) -> str | None:
    found = _REPAIR.match(reason)
    return found[1] if found else None


def for_lost_machine(instance: int) -> str:
    return f"Linode {instance} no longer exists"


def is_lost_machine(reason: str) -> bool:
    return _MACHINE_GONE.match(reason) is not None


def works_though_given_up(claim: NodeClaim, node: Node) -> bool:
    """Whether Tenon deleted the claim before it was initialized, and its Node has come up all the same."""
    # A person's deletion has no reason.
    reason = claim.annotations.get(names.DELETION_REASON, "")
    given_up = claim.deleting and not claim.initialized and bool(reason) and repaired_condition(reason) is None
    return given_up and node.ready and not node.deleting
