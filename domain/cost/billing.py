"""Linode's billing rule: each hour is charged in full as it begins, up to a cap in each calendar month."""

import math
from datetime import UTC, datetime, timedelta

from domain.apis.decision import decision_of, is_candidate
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import INSTANCE_TERMINATING, NodeClaim
from domain.apis.records import Bill
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.machine import instance_id

_HOUR = timedelta(hours=1)
# Kubernetes cuts times to the second, so a short life can seem to end before it began.
_SHORTEST_LIFE = timedelta(seconds=1)


def billed_between(bill: Bill, since: datetime, until: datetime) -> float:
    """Returns the dollars for the hours that began in the period. Adjoining periods add up to the invoice."""
    return _billed_by(bill, until) - _billed_by(bill, since)


def _billed_by(bill: Bill, moment: datetime) -> float:
    end = min(moment, max(bill.end, bill.start + _SHORTEST_LIFE)) if bill.end else moment
    total, start = 0.0, bill.start.astimezone(UTC)
    while start < end:
        next_month = datetime(start.year + start.month // 12, start.month % 12 + 1, 1, tzinfo=UTC)
        hours = math.ceil((min(end, next_month) - start) / _HOUR)
        total += min(hours * (bill.hourly_price or 0), bill.monthly_cap or math.inf)
        start = next_month
    return total


def priced(instance_type: str, catalog: Catalog, start: datetime) -> Bill:
    hourly, cap = catalog.hourly_price(instance_type), catalog.monthly_price(instance_type)
    return Bill(instance_type=instance_type, hourly_price=hourly, monthly_cap=cap, start=start)


def bill_of(claim: NodeClaim, catalog: Catalog) -> Bill | None:
    """Returns the bill of the Linode that the claim names, if it names one."""
    record, instance = launch_record(claim), instance_id(claim.status.provider_id)
    start = (record and (record.replaced_at or record.sent_at)) or claim.metadata.creation_timestamp
    if instance is None or start is None:
        return None
    known = {
        "machine": f"{record.mode}/{record.machine_id}" if record and record.machine_id else "",
        "instance": instance,
        "node_pool": claim.pool_name,
        "end": claim.status.true_since(INSTANCE_TERMINATING),
        "served": claim.initialized,
        "replacement": decision_of(claim) is not None and not is_candidate(claim),
    }
    return priced(claim.instance_type, catalog, start).model_copy(update=known)
