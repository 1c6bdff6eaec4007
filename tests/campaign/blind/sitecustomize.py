"""On a worker's PYTHONPATH, this takes away its look before a second create call, to show that the judge notices."""

from datetime import UTC, datetime

from domain.apis.launch_record import launch_record
from domain.cloudprovider.machine import Search
from domain.nodeclaim import launch

_decide_launch = launch.decide_launch


def _decide_blind(seen, search, *rest):
    record = launch_record(seen.claim)
    nothing = Search((), datetime.max.replace(tzinfo=UTC))
    return _decide_launch(seen, nothing if record and record.outcome == "sent" else search, *rest)


launch.decide_launch = _decide_blind
