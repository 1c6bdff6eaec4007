"""Claims at each point of their lives, for the tables of the lifecycle's decisions."""

from datetime import timedelta

from domain.apis import names
from domain.apis.deletion_reason import deletion_reason
from domain.apis.launch_record import LaunchRecord
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cloudprovider.tags import claim_key
from tests.support import objects
from tests.support.lifecycle import ApiServer, patched
from tests.support.objects import NOW

LAUNCHED, REGISTERED, SERVING = ("Launched",), ("Launched", "Registered"), ("Launched", "Registered", "Initialized")
RETIRING = {names.RETIRING: "Drifted"}


def seconds(count):
    return timedelta(seconds=count)


def record(name="a", **fields):
    return LaunchRecord(**{"claim_uid": f"uid-{name}", "creates": 1, "sent_at": NOW, **fields}).to_annotation()


def bought(name="a", pool_id=5, **fields):
    return record(name, outcome="created", pool_id=pool_id, **fields)


def claim(reached=SERVING, annotations=None, *, name="a", instance=1, age=0, deleted=False, **spec):
    """A claim that was created, and got the conditions in `reached`, `age` seconds ago."""
    since = NOW - seconds(age)
    meta = {"annotations": annotations or {}, "finalizers": [names.TERMINATION_FINALIZER], "creationTimestamp": since}
    status = {
        "conditions": objects.conditions(*reached, since=since),
        "providerID": f"linode://{instance}" if reached else "",
        "nodeName": "lke-1" if "Registered" in reached else "",
    }
    return objects.claim(name, meta={**meta, "deletionTimestamp": NOW if deleted else None}, status=status, **spec)


def node(name="lke-1", *, ready=True, instance=1, **more):
    built = objects.node(name, providerID=f"linode://{instance}" if instance else "", **more)
    return built if ready else patched(built, {"status": {"conditions": []}})


def lke_pool(*instances, number=5, owner="a", count=None):
    nodes = tuple(MachineNode(each, f"lke-{each}", f"{number}-{each}") for each in instances)
    key = owner and claim_key(f"uid-{owner}")
    return Machine("lke", number, "g6-standard-4", nodes, owner=key, count=count or len(nodes))


def outcome(api: ApiServer, wait):
    """Returns the reason for the wait, or else the cause of the claim's deletion by Tenon, or else None."""
    reason = api.claim and deletion_reason(api.claim)
    return wait.reason if wait else reason and reason.cause
