"""Which events a timeline holds, and what it makes of the nodes that release 0.1.0 removed."""

import base64
import json
from datetime import timedelta

import pytest

from domain.apis.decision import Decision, Member
from domain.apis.records import Event
from domain.explain.timeline import breaker_events, ended, old_bill, old_decision_events, old_node_events, timeline
from tests.releases.sets import histories_of
from tests.support import objects
from tests.support.lifecycle import patched
from tests.support.objects import LONG_AGO, NOW


def event(about, pools=(), nodes=(), time=NOW):
    return Event(time=time, kind="any", object=about, message="", node_pools=pools, nodes=nodes)


EVENTS = [
    event("nodeclaim/a", ["web"], ["a"]),
    event("nodeclaim/a", ["web"], ["a", "lke-a"], LONG_AGO),
    event("nodeclaim/b", ["web"], ["b", "lke-b"]),
    event("nodeclaim/c", ["db"], ["c"]),
    event("disruption/1", ["web"], ["a", "b"]),
    event("nodepool/web", ["web"]),
    event("cluster"),
]


@pytest.mark.parametrize(
    ("only", "about"),
    [
        ({"node": "lke-a"}, ["nodeclaim/a", "disruption/1", "nodepool/web", "cluster"]),
        ({"node": "c"}, ["nodeclaim/c", "cluster"]),
        ({"node": "unknown"}, []),
        ({"node_pool": "db"}, ["nodeclaim/c", "cluster"]),
    ],
)
def test_a_filter_keeps_what_concerns_the_node_or_pool_once(only, about):
    assert [each.object for each in timeline(EVENTS * 2, NOW - timedelta(minutes=1), **only)] == about


def test_a_breaker_is_recorded_when_it_opens_and_when_it_closes():
    def pool(status):
        condition = {"type": "LaunchesHealthy", "status": status, "message": "3 new nodes in a row failed"}
        return patched(objects.pool(), {"status": {"conditions": [condition]}})

    [opened], [closed] = (
        breaker_events(pool(old), pool(new), NOW) for old, new in [("True", "False"), ("False", "True")]
    )

    assert (opened.message, closed.message) == (
        "Stopped purchases: 3 new nodes in a row failed",
        "No longer stopping purchases",
    )
    assert not [*breaker_events(objects.pool(), pool("True"), NOW), *breaker_events(pool("False"), pool("False"), NOW)]


def results(workflow):
    for history in histories_of("0.1.0"):
        ending = history["events"][-1].get("workflowExecutionCompletedEventAttributes")
        if ending and history["workflowId"].startswith(f"{workflow}/"):
            yield json.loads(base64.b64decode(ending["result"]["payloads"][0]["data"]))


def test_what_release_0_1_0_recorded_becomes_events_and_bills():
    bills = []
    for status in results("nodeclaim"):
        events = list(old_node_events(status))
        bills += filter(None, [bill := old_bill(status, events, LONG_AGO, NOW)])
        if status["initialized"]:
            assert {"purchase", "ready", "drain", "removal"} <= {each.kind for each in events}
            assert timedelta(0) <= bill.end - bill.start < timedelta(hours=1)
    endings = [list(old_decision_events(status, NOW))[-1].message.split()[0] for status in results("disruption")]

    assert {bill.served for bill in bills} == {True, False}
    assert set(endings) == {"Done", "Undone:"}


@pytest.mark.parametrize(("stayed", "saving"), [((), 0.2), (("a",), 0.1), (("a", "b"), None)])
def test_a_node_whose_drain_was_called_off_saves_nothing(stayed, saving):
    candidates = [Member(claim=name, node_pool="web", plan="g6-standard-4", hourly_price=0.1) for name in "ab"]

    event = ended(Decision(id="1", reason="Empty", decided_at=NOW, candidates=candidates), NOW, stayed=stayed)

    assert (event.hourly_saving, "called off" in event.message) == (saving, bool(stayed))
