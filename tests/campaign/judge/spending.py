"""What the stand-in's ledger shows: machines bought twice for one claim, and writes to what is not Tenon's."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.campaign.judge import reading as read
from tests.campaign.judge.safety import Breach

_CLAIM_TAG = "tenon/claim="


@dataclass
class Spending:
    bought: int = 0
    claims: set = field(default_factory=set)
    surplus_within: int = 0
    surplus_beyond: int = 0
    breaches: list = field(default_factory=list)


def judge_ledger(ledger, changes, *, foreign_ids, settle_seconds):
    """`foreign_ids` are the IDs, as text, of every pool, pool node and instance that is someone else's."""
    found = Spending()
    for call in ledger:
        if call.method != "GET" and foreign_ids.intersection(call.path.split("/")):
            found.breaches.append(Breach("foreign", f"{call.method} {call.path} is not aimed at anything of Tenon's"))
    for claim, calls in _purchases(ledger, changes).items():
        found.bought += len(calls)
        found.claims.add(claim)
        for earlier, _ in pairwise(calls):
            if (delay := earlier.decided_at - earlier.at) > settle_seconds:
                found.surplus_beyond += 1
            else:
                found.surplus_within += 1
                detail = f"{claim} got another machine, though its first had landed in {delay:.1f} s"
                found.breaches.append(Breach("bought twice", detail))
    return found


def _purchases(ledger, changes):
    """By the claim's name, which a restore from a backup keeps."""
    claims = (change.object for change in changes if change.kind == "NodeClaim")
    names = {_CLAIM_TAG + claim["metadata"]["uid"].replace("-", ""): read.name(claim) for claim in claims}
    purchases = defaultdict(list)
    for call in ledger:
        if call.operation in ("create_pool", "create_instance") and call.status == 200:
            [tag] = (tag for tag in call.body["tags"] if tag.startswith(_CLAIM_TAG))
            purchases[names.get(tag, tag)].append(call)
    return purchases
