"""What has been asked of Linode for a claim, kept on the claim so that no retry buys a second machine.

Linode has no idempotency key for pools. The record is stamped by compare-and-set before each create call, so a
claim without one has certainly bought nothing, and two attempts can never both go ahead.
"""

from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from domain import names
from domain.wire.meta import Time, WireModel
from domain.wire.nodeclaim import NodeClaim


class LaunchRecord(WireModel):
    claim_uid: str
    plan: str = ""
    # "sent" stays until the reply is known, so it also stands for a reply that was lost.
    outcome: Literal["sent", "refused", "created"] = "sent"
    creates: int = 0
    failures: int = 0
    sent_at: Time | None = None
    # From this time on, a create call whose outcome is unclear would show in a listing had it landed.
    settles_at: Time | None = None
    pool_id: int | None = None
    node_name: str = ""
    error: str = ""

    def unsettled(self, now: datetime) -> bool:
        return self.settles_at is not None and now < self.settles_at

    def to_annotation(self) -> dict[str, str]:
        return {names.LAUNCH: self.model_dump_json(by_alias=True, exclude_none=True)}


def launch_record(claim: NodeClaim) -> LaunchRecord | None:
    record = _written_record(claim)
    return record if record and record.claim_uid == claim.metadata.uid else None


def inherited_record(claim: NodeClaim) -> LaunchRecord | None:
    """The record of another claim, which this one was copied or restored from."""
    record = _written_record(claim)
    return record if record and record.claim_uid != claim.metadata.uid else None


def _written_record(claim: NodeClaim) -> LaunchRecord | None:
    text = claim.annotations.get(names.LAUNCH)
    if text is None:
        return None
    try:
        return LaunchRecord.model_validate_json(text)
    except ValidationError:
        # Someone edited it. The safe reading is that a call went out and its outcome is unknown.
        return LaunchRecord(claim_uid=claim.metadata.uid, plan=claim.instance_type, creates=1)


def expected_node_name(claim: NodeClaim) -> str:
    """The name that the claim's Node will have, once LKE has named its pool node."""
    record = launch_record(claim)
    return record.node_name if record else ""
