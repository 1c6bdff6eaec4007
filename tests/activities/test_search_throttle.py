"""A search waits for a new pod, but not for ever."""

from types import SimpleNamespace

import pytest

from activities.clients.kube import kinds
from activities.clients.kube.informer import Informer
from activities.disruption import search
from domain.disruption.search import eligible_candidates, propose
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import OPTIONS, machine, pool
from tests.support.objects import cluster, pod


@pytest.fixture
def scene(monkeypatch):
    """With a clock that only sleeping moves."""
    scene = SimpleNamespace(now=100.0, pods=Informer(None, kinds.PODS))

    def sleep(seconds):
        scene.now += seconds

    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: scene.now, sleep=sleep))
    scene.see = lambda seen: scene.pods._store(seen.key, seen)
    scene.throttle = search.SearchThrottle(scene.pods, Timing())
    return scene


def test_only_a_pod_that_has_just_begun_to_wait_holds_up_a_search(scene):
    throttle = scene.throttle
    scene.see(pod("bound", node="a"))
    throttle.wait()
    assert scene.now == 100

    scene.see(pod("waiting"))
    throttle.wait()
    assert scene.now == 103

    scene.see(pod("waiting", labels={"still": "waiting"}))
    throttle.wait()
    assert (scene.now, throttle.waited_seconds) == (103, 3)


def test_a_search_among_ever_new_pods_waits_for_one_batch_and_finds_the_same(scene):
    made = cluster(pool(), *(machine(name, cpu="500m") for name in "abcd"))
    view, throttle = eligible_candidates(made, State(), OPTIONS), scene.throttle

    def new_pod():
        scene.see(pod(f"new-{len(scene.pods.objects)}"))
        throttle.wait()

    found = propose(made, view, OPTIONS, before_each_simulation=new_pod)

    assert (len(scene.pods.objects) > 4, scene.now) == (True, 110)
    assert found.proposal.candidates == propose(made, view, OPTIONS).proposal.candidates
