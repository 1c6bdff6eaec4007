"""Whether `tenon cost` gives the bill that the stand-in's own records of its Linodes give."""

import math
import time

from tests.campaign.judge.safety import Breach


def judge_cost(cost, linode, *, foreign_ids, wiped):
    """After a wipe Temporal has lost the machines that had gone by then, so the report may only be lower."""
    lives = [(each, time.time()) for each in linode.instances.values()] + list(linode.lingering.values())
    ours = [(each, end) for each, end in lives if str(each.id) not in foreign_ids]
    bill = sum(linode.plans[each.type].price.hourly * math.ceil((end - each.created) / 3600) for each, end in ours)
    excess = round(cost.get("billed", math.inf) - bill, 4)
    if excess > 0 or (excess and not wiped):
        yield Breach("cost", f"{len(ours)} Linodes cost ${bill:.4f}, and `tenon cost` says {cost}")
