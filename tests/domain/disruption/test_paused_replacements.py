"""Which pauses make a decision's replacements needless, and what is said of those replacements afterwards."""

import pytest

from domain.apis import names
from domain.apis.decision import undoable_candidates
from domain.apis.launch_record import LaunchRecord
from domain.explain.replacements import replacement_outcome
from tests.domain.disruption.scenes import TERMINATING, changed, decided, drifted, machine, pool
from tests.support.objects import claim, cluster

RETIRING = {"annotations": {names.RETIRING: "OverLimit"}}


@pytest.mark.parametrize(
    ("stage", "decision_id", "expected"),
    [("launching", "one", ["old"]), ("ready", "one", ["old"]), ("moving", "one", []), ("launching", "another", [])],
)
def test_only_the_pause_of_a_candidate_that_is_not_draining_undoes_a_decision(stage, decision_id, expected):
    _, made = decided(cluster(pool(), drifted("old", cpu="3"), machine("bystander", cpu="3")), stage)

    assert [each.name for each in undoable_candidates(decision_id, made.node_claims)] == expected


@pytest.mark.parametrize(
    ("last_create", "metadata", "expected"),
    [
        ("", TERMINATING, "NotBought"),
        ("refused", TERMINATING, "NotBought"),
        ("sent", TERMINATING, "MaybeBought"),
        ("created", TERMINATING, "Deleted"),
        ("created", RETIRING, "Draining"),
        ("created", {}, "Kept"),
    ],
)
def test_a_replacement_is_reported_by_what_its_create_call_did(last_create, metadata, expected):
    record = LaunchRecord(claim_uid="uid-new", outcome=last_create).to_annotation() if last_create else {}
    replacement = changed(claim("new", meta={"annotations": record}), metadata=metadata)

    assert replacement_outcome(replacement) == expected
    if replacement.deleting:
        assert replacement_outcome(None, last_create) == expected
