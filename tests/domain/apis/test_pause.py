import random
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.pause import after_requests, annotated_pauses, pauses_covering, read_signal
from tests.support.objects import NOW, claim, pool


def pause(*arguments, **more):
    return read_signal(arguments, NOW, resume=False, **more)


def resume(*arguments):
    return read_signal(arguments, NOW, resume=True)


@pytest.mark.parametrize("arguments", [(), (None,), ({},), ({"nodePool": None},)])
def test_no_input_pauses_the_cluster_until_it_is_resumed(arguments):
    read = pause(*arguments).pause
    assert (read.cluster_wide, read.until, read.not_understood) == (True, None, "")


def test_a_reason_a_duration_and_a_pool_are_read():
    read = pause({"reason": "sale", "for": "1h30m", "nodePool": "web"}).pause
    assert (read.reason, read.until, read.node_pool) == ("sale", NOW + timedelta(minutes=90), "web")
    assert pause("sale").pause.reason == "sale"


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ({"for": "2 days"}, "for: '2 days' is not a duration"),
        ({"for": 7200}, "for: 7200 is not text"),
        ({"for": "0s"}, "longer than zero"),
        ({"nodepool": "web"}, '"nodepool" is not one of reason, for, nodePool'),
        ({"nodePool": ["web"]}, "nodePool: a list is not the name"),
        ({"nodePool": ""}, "is not the name"),
        (b"\xff", "not JSON"),
    ],
)
def test_what_is_not_understood_is_said_and_never_narrows_or_shortens_a_pause(argument, words):
    read = pause(argument).pause
    assert (read.cluster_wide, read.until) == (True, None)
    assert words in read.not_understood


def test_any_json_at_all_gives_a_pause_that_can_be_stored():
    rng = random.Random(4)

    def anything(depth):
        leaves = [None, True, -1.5, 10**40, "", "2h", "web", "\ud800", "x" * 9000]
        keys = rng.sample(["reason", "for", "nodePool", "\ud800"], rng.randrange(4))
        branches = [[anything(depth - 1)], {key: anything(depth - 1) for key in keys}] * 4 if depth else []
        return rng.choice(leaves + branches)

    for _ in range(500):
        [stored] = after_requests((), [pause(*(anything(2) for _ in range(rng.randrange(3))))], NOW)
        assert len(stored.model_dump_json()) < 3000


def test_a_resume_lifts_only_the_scope_that_it_names():
    both = after_requests((), [pause(), pause({"nodePool": "web"})], NOW)

    def left(request):
        return [each.scope for each in after_requests(both, [request], NOW)]

    assert left(resume()) == ["NodePool web"]
    assert left(resume({"nodePool": "web"})) == ["the cluster"]
    assert left(resume({"nodepool": "web"})) == ["the cluster", "NodePool web"]


def test_who_is_covered():
    annotated = pool("a", meta={"annotations": {names.PAUSED: ""}})
    damaged = claim("b-1", pool="b", meta={"annotations": {names.SIGNALLED_PAUSE: "{"}})
    pauses = [*annotated_pauses([annotated, pool("b")], [damaged]), pause({"nodePool": "c", "for": "1h"}).pause]
    claims = claim("a-1", pool="a"), damaged, claim("b-2", pool="b"), claim("c-1", pool="c")

    assert [bool(pauses_covering(each, pauses, NOW)) for each in claims] == [True, True, False, True]
    assert not pauses_covering(claims[3], pauses, NOW + timedelta(hours=1))


def test_a_pause_that_is_not_understood_never_shortens_the_one_in_force():
    [kept] = after_requests((), [pause("freeze"), pause({"nodepool": "web", "for": "10m"})], NOW)
    [replaced] = after_requests((), [pause("freeze"), pause({"for": "10m"})], NOW)
    assert (kept.reason, kept.until, "nodepool" in kept.not_understood) == ("freeze", None, True)
    assert replaced.until == NOW + timedelta(minutes=10)
