"""The rule `waste`: after three machines in a row that ran no pod, a NodePool stops before it buys another."""

from collections import defaultdict

from tests.campaign.judge import reading as read
from tests.campaign.judge.safety import Breach

_IN_A_ROW = 3


def wasted_machines(changes, bought, *, stop_seconds):
    """`bought` names the claims that got a machine. One more try is allowed after each stop of `stop_seconds`."""
    # By pool: when each purchase was made since a pod last came to run, or its user last changed something.
    in_vain, on_the_way, known, breaches = defaultdict(list), defaultdict(set), {}, []
    for change in changes:
        new, name = change.object, read.name(change.object)
        old, known[change.kind, name] = known.get((change.kind, name)), new
        if change.kind == "Pod" and read.available(new) and not (old and read.available(old)):
            in_vain.pop(read.pool_wanted_by(new["spec"]), None)
        elif change.kind == "Deployment" and old and old["spec"] != new["spec"]:
            in_vain.pop(read.pool_wanted_by(new["spec"]["template"]["spec"]), None)
        elif change.kind == "NodePool" and old and old["spec"] != new["spec"]:
            in_vain.pop(name, None)
        elif change.kind == "NodeClaim" and name in bought:
            pool = read.pool_of(new)
            # Machines that are bought together count once, and a replacement is bought for pods that already run.
            if old is None and not read.decision(new):
                if not on_the_way[pool]:
                    earlier = in_vain[pool]
                    if len(earlier) >= _IN_A_ROW and change.seen_at - earlier[-1] < stop_seconds:
                        breaches.append(Breach("waste", f"{name} was bought after {len(earlier)} machines in vain"))
                    earlier.append(change.seen_at)
                on_the_way[pool].add(name)
            elif change.gone or read.deleting(new) or read.is_true(new, "Initialized"):
                on_the_way[pool].discard(name)
    return breaches
