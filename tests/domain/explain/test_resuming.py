"""What a resume sets going, and its order against a pause that was written without Temporal."""

from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.pause import Pause, PauseRequest, after_requests
from domain.explain.resuming import after_resume
from domain.state.breakers import Streak
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.support.objects import NOW, claim, cluster, node, opened, pod, pool


def nodes(**annotations):
    return cluster(
        pool(meta={"annotations": annotations}),
        opened(claim("empty", expireAfter="Never"), "Consolidatable"),
        opened(claim("expired", expireAfter="1s")),
        opened(claim("busy", expireAfter="Never")),
        pod(node="busy"),
    )


@pytest.mark.parametrize(
    ("pauses", "annotations", "due"),
    [
        ([Pause()], {}, {"empty": "Empty", "expired": "Expired"}),
        ([Pause(), Pause(node_pool="default")], {}, {}),
        ([Pause()], {names.PAUSED: "ticket 7"}, {}),
        ([], {}, {}),
    ],
)
def test_only_nodes_that_the_resume_frees_become_due(pauses, annotations, due):
    outcome = after_resume(Pause(), nodes(**annotations), State(pauses=pauses), SchedulingOptions())

    assert {each.node_claim: each.reason for each in outcome.due} == due


@pytest.mark.parametrize(("scope", "closed"), [(Pause(node_pool="default"), 1), (Pause(), 0)])
def test_only_a_resume_of_the_pool_closes_its_breaker(scope, closed):
    found, streak = nodes(), Streak(failed=("a", "b", "c"), open_until=NOW + timedelta(hours=1))
    state = State().with_health("default", State().health_of(found.node_pools[0], found).with_replacements(streak))

    assert len(after_resume(scope, found, state, SchedulingOptions()).breakers) == closed


@pytest.mark.parametrize("resume", [True, False])
@pytest.mark.parametrize(("seconds", "stays"), [(-1, True), (0, False), (1, False)])
def test_a_request_that_was_sent_before_the_stored_pause_leaves_it_alone(resume, seconds, stays):
    stored = Pause(reason="incident", since=NOW)
    request = PauseRequest(pause=Pause(since=NOW + timedelta(seconds=seconds)), resume=resume)

    assert (after_requests([stored], [request], NOW) == (stored,)) == stays


@pytest.mark.parametrize(
    ("stages", "resumed"),
    [(["requested"], ["7"]), (["drained", "closed"], ["7"]), (["kept"], ["7"]), (["drained"], []), (["cancelled"], [])],
)
def test_only_an_unfinished_migration_goes_on(stages, resumed):
    fixed = [
        node(stage, labels={names.LKE_POOL_ID: "7"}, meta={"annotations": {names.MIGRATION: stage}}) for stage in stages
    ]

    assert after_resume(Pause(), cluster(*fixed), State(pauses=[Pause()]), SchedulingOptions()).migrations == resumed
