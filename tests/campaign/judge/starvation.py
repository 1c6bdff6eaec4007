"""The rule `starved`: while a fault lasts in one NodePool, no pod of another waits long for a node."""

from tests.campaign.judge import reading as read
from tests.campaign.judge.safety import Breach

# Longer than the other faults of a run, such as killed workers and lost replies, add up to.
LONGEST_WAIT_SECONDS = 120


def starved_pods(changes):
    waiting, marks, struck, limited, found = {}, {}, set(), set(), {}
    for change in changes:
        name, now = read.name(change.object), change.seen_at
        for pod, (pool, since) in waiting.items() if marks and change.kind in ("Pod", "ConfigMap") else ():
            if pool not in struck | limited and now - max(since, min(marks.values())) > LONGEST_WAIT_SECONDS:
                detail = f"{pod} waited {LONGEST_WAIT_SECONDS} s for a node of {pool}, which no lasting fault struck"
                found.setdefault(pool, Breach("starved", detail))
        if change.kind == "NodePool" and change.object["spec"].get("limits"):
            limited.add(name)
        elif change.kind == "ConfigMap" and name.startswith(read.FAULT_MARK):
            struck.add(change.object["data"]["nodePool"])
            _keep(marks, name, None if change.gone else now)
        elif change.kind == "Pod":
            waits = not (change.gone or read.deleting(change.object) or read.node_of(change.object))
            _keep(waiting, name, (read.pool_wanted_by(change.object["spec"]), now) if waits else None)
    return list(found.values())


def _keep(values, key, value):
    """Keeps the first value of a key, until None removes it."""
    if value is None:
        values.pop(key, None)
    else:
        values.setdefault(key, value)
