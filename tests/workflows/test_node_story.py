"""What a node's workflow carries and shows stays bounded, and users' text stays text."""

import json
from types import SimpleNamespace

from activities.contract import ClaimRef, NodeClaimInput, Step, as_memo
from domain.apis.pause import Pause
from domain.apis.records import Bill, Event
from domain.explain.claim_view import ClaimView
from domain.nodeclaim.termination import DRAINED
from tests.support.objects import LONG_AGO, NOW
from workflows import pages
from workflows.node_page import node_page
from workflows.node_story import NodeStory


def serving(**view):
    story = NodeStory(NodeClaimInput(claim=ClaimRef(name="a", uid="1")), NOW)
    story.enter("Serving", NOW)
    story.record(Step(claim=ClaimView(**view)), NOW)
    return story


def evict(story, count, *, forced=False):
    """One at a time, as under a tight PodDisruptionBudget, and with names as long as a Deployment's pods have."""
    for number in range(count):
        pod = f"{'n' * 63}/{number:063}"
        story.add_evictions(
            Event(time=NOW, kind="eviction", object="nodeclaim/a", message="x" * 100, pods=(pod,), forced=forced)
        )


def test_a_node_with_110_pods_names_them_all_within_temporals_limits():
    evict(story := serving(), 110)

    page, status = node_page(story, (), ()), json.dumps(story.to_status(()))

    assert all(f"{number:063}" in page for number in range(110))
    assert len(page) < 20_000
    assert max(len(status), len(json.dumps(as_memo(story.take_unwritten())))) < 50_000
    assert story.take_unwritten() is None


def test_a_node_that_is_drained_again_and_again_stops_growing():
    evict(story := serving(), 2000)

    assert len(node_page(story, (), ())) < 20_000
    assert len(json.dumps(story.to_status(()))) < 100_000


def test_a_forced_deletion_does_not_read_as_a_drain():
    evict(story := serving(), 2, forced=True)

    story.record(Step(claim=story.view, events=(("drain", DRAINED),)), NOW)

    assert story.lines[-1].text == "The node was emptied by force: 2 pods had to be deleted"


def test_users_text_is_not_markup_and_the_decision_is_a_link(monkeypatch):
    monkeypatch.setattr(pages.workflow, "info", lambda: SimpleNamespace(namespace="tenon"))
    story = serving(drift='labels.a went from "[x](http://y)" to "<b>"', decision="disruption/drifted-1 (Drifted)")

    page = node_page(story, [Pause(reason="![x](http://y)")], ["the signal '<i>' did nothing"])

    assert "[disruption/drifted-1](/namespaces/tenon/workflows/disruption%2Fdrifted-1)" in page
    assert not any(markup in page for markup in ("[x]", "<b>", "<i>", "http://"))


def test_a_recycled_machine_ends_one_bill_and_starts_another():
    def bill(instance, start):
        return Bill(instance=instance, instance_type="g6-standard-2", start=start)

    story = serving(bill=bill(1, LONG_AGO))
    story.record(Step(claim=ClaimView()), NOW)
    story.record(Step(claim=ClaimView(bill=bill(2, NOW))), NOW)

    assert [(each.instance, each.end) for each in story.take_unwritten().bills] == [(1, NOW), (2, None)]
