"""What has been asked of Linode for a claim, kept on the claim so that no retry buys a second machine.

Linode has no idempotency key for pools. The record is stamped by compare-and-set before each create call, so a
claim without one has certainly bought nothing, and two attempts can never both go ahead.
"""

import re
from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from domain.apis import names
from domain.apis.meta import Taint, Time, WireModel
from domain.apis.nodeclaim import NodeClaim

Mode = Literal["lke", "instance"]

_POOL_NODE_NAME = re.compile(r"lke\d+-\d+-")


class DataDisk(WireModel):
    device: str
    label: str
    size: int
    filesystem: str


class InstanceBuild(WireModel):
    image: str
    root_label: str = ""
    swap_device: str = ""
    data_disks: tuple[DataDisk, ...] = ()
    kernel: str = ""
    # The token's public half, and the claim UID that it is derived from, which a restore does not change here.
    token_id: str
    token_seed: str
    # What the kubelet was told to register with.
    taints: tuple[Taint, ...] = ()
    # The API server's version at the purchase, which the machine was told to install.
    kubernetes_version: str | None = None

    @property
    def changes_the_default(self) -> bool:
        """Whether the disks and the configuration that come with the image are not enough."""
        return bool(self.root_label or self.data_disks or self.kernel)


class LaunchRecord(WireModel):
    claim_uid: str
    # The claim is looked up and deleted this way, whatever KARPENTER_MODE says by then.
    mode: Mode = "lke"
    plan: str = ""
    # "sent" stays until the reply is known, so it also stands for a reply that was lost.
    outcome: Literal["sent", "refused", "created"] = "sent"
    creates: int = 0
    failures: int = 0
    sent_at: Time | None = None
    # From this time on, a create call whose outcome is unclear would show in a listing had it landed.
    settles_at: Time | None = None
    # When Tenon found that LKE had replaced the pool's Linode, which starts a new bill.
    replaced_at: Time | None = None
    pool_id: int | None = None
    instance_id: int | None = None
    node_name: str = ""
    build: InstanceBuild | None = None
    error: str = ""
    # The tags that Linode made the machine without, for `tenon doctor --launch`.
    dropped_tags: tuple[str, ...] | None = None

    @property
    def machine_id(self) -> int | None:
        return self.pool_id if self.mode == "lke" else self.instance_id

    @property
    def is_damaged(self) -> bool:
        return self.sent_at is None

    def naming(self, mode: Mode, machine_id: int) -> "LaunchRecord":
        """The record of a create call that is known to have bought this."""
        ids = {"pool_id": None, "instance_id": None, "pool_id" if mode == "lke" else "instance_id": machine_id}
        return self.model_copy(update={"outcome": "created", "mode": mode, **ids})

    def names_another_than(self, mode: Mode, machine_id: int | None) -> bool:
        return self.machine_id is not None and (self.mode, self.machine_id) != (mode, machine_id)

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
    """The name that the claim's Node will have, once that is known."""
    record = launch_record(claim)
    return record.node_name if record else ""


def launched_as_pool(claim: NodeClaim) -> bool:
    """Whether the claim is known to have an LKE pool, or a part of one, or may have bought one."""
    record = _written_record(claim)
    if record is None or record.is_damaged:
        return _POOL_NODE_NAME.match(claim.status.node_name) is not None
    return record.mode == "lke" and record.outcome != "refused"
