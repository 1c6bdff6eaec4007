import pytest

from domain.apis import names
from domain.apis.deletion_reason import DeletionCause, DeletionReason, deletion_reason, leaving_because
from tests.domain.nodeclaim.scenes import RETIRING, claim


@pytest.mark.parametrize("cause", DeletionCause)
def test_a_stored_cause_is_read_back_whatever_its_sentence_says(cause):
    reason = DeletionReason(cause, "repair: Ready", "KernelReady" if cause is DeletionCause.UNHEALTHY else "")
    assert deletion_reason(claim(annotations=reason.to_annotations())) == reason


@pytest.mark.parametrize("beside", [{}, {names.DELETION_CAUSE: "FromALaterRelease"}])
@pytest.mark.parametrize(
    ("sentence", "cause", "condition"),
    [
        ("repair: StorageReady has been False for 30m", DeletionCause.UNHEALTHY, "StorageReady"),
        ("Linode 123 no longer exists", DeletionCause.GARBAGE_COLLECTED, ""),
        ("not initialized within 15m; it was waiting for its Node, which no longer exists", DeletionCause.UNKNOWN, ""),
        ("its Node was deleted", DeletionCause.UNKNOWN, ""),
    ],
)
def test_the_sentences_that_the_first_release_stored_are_still_read(sentence, cause, condition, beside):
    stored = claim(annotations={names.DELETION_REASON: sentence, **beside})
    assert deletion_reason(stored) == DeletionReason(cause, sentence, condition)


def test_a_persons_deletion_has_no_reason():
    assert deletion_reason(claim(deleted=True)) is None


@pytest.mark.parametrize(
    ("annotations", "deleted", "expected"),
    [
        ({}, False, ""),
        ({names.DELETION_REASON: "sold out"}, False, ""),
        (RETIRING, False, "Drifted"),
        (RETIRING, True, "the NodeClaim or its NodePool was deleted"),
        ({names.DELETION_REASON: "sold out"}, True, "sold out"),
    ],
)
def test_only_a_claim_that_leaves_says_why(annotations, deleted, expected):
    assert leaving_because(claim(annotations=annotations, deleted=deleted)) == expected
