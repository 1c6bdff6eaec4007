"""What the Kubernetes client makes of an API server that is overloaded, restarting, or too old."""

import asyncio
import json
from datetime import timedelta
from unittest import mock

import pytest
import structlog.testing
from aiohttp import web

from activities.clients.failures import Failures
from activities.clients.kube import client, kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError, ThrottledError, error_of_reply
from activities.clients.kube.informer import Informer
from activities.drain.drainer import Drainer
from activities.drain.surge import Surge
from domain.apis.core import Node
from domain.apis.pod import Pod
from domain.nodeclaim.drain import Drain, DrainKind
from domain.state import gates
from domain.state.timing import Timing
from tests.support.api_server import ApiServer, refusal, throttled
from tests.support.waiting import eventually
from worker.errors import UserError
from worker.runtime import connections

BUDGET = "The disruption budget web needs 2 healthy pods and has 2 currently"


def by_budget(retry_after=None):
    causes = [{"reason": "DisruptionBudget", "message": BUDGET}]
    return refusal(429, "Cannot evict pod", retry_after=retry_after, causes=causes)


def running_pod(name):
    metadata = {"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"}
    return {"metadata": metadata, "spec": {"nodeName": "node", "containers": []}, "status": {"phase": "Running"}}


@pytest.fixture
async def server(tmp_path):
    async with ApiServer(tmp_path) as server:
        yield server


@pytest.fixture
async def kube(server):
    async with server.client() as kube:
        yield kube


@pytest.mark.parametrize(
    ("reply", "is_throttling", "wait"),
    [
        (throttled("4"), True, 4),
        (throttled("0"), True, 1),
        (throttled("86400"), True, 10),
        (throttled("9" * 5000), True, 10),
        (throttled("Wed, 21 Oct 2026 07:28:00 GMT"), True, 1),
        (web.Response(status=429, text="<html>slow down</html>"), True, None),
        (refusal(429, "storage is (re)initializing", retry_after="1"), True, 1),
        (by_budget(), False, None),
        (by_budget("10"), False, 10),
        (refusal(429, "admission webhook denied the request"), False, None),
        (refusal(503, "shutting down", retry_after="2"), False, 2),
    ],
)
def test_throttling_is_told_from_a_refusal_and_its_wait_is_bounded(reply, is_throttling, wait):
    error = error_of_reply(reply.status, reply.headers.get("Retry-After"), reply.body)

    assert (isinstance(error, ThrottledError), error.retry_after) == (is_throttling, wait)


async def test_a_call_waits_as_asked_until_its_time_is_used_up(server, kube, monkeypatch):
    monkeypatch.setattr(client, "LONGEST_WAIT_SECONDS", 1)
    server.replies = [throttled()]
    assert (await kube.list(kinds.NODES)).items == []
    assert server.requests[1].at - server.requests[0].at > 0.99

    server.replies = [throttled(), throttled(), throttled()]
    with pytest.raises(ThrottledError):
        await kube.delete_unseen(kinds.NODES, "node")
    assert len(server.replies) == 1


async def test_a_write_that_may_have_taken_effect_is_not_repeated(server, kube):
    server.replies = [refusal(503, "the proxy gave up", retry_after="1")]

    with pytest.raises(KubeError, match="gave up"):
        await kube.create(kinds.NODES, {"metadata": {"name": "node"}})


@pytest.mark.parametrize("inside_the_stream", [False, True])
async def test_a_throttled_watch_counts_as_interrupted_while_it_waits(server, kube, inside_the_stream):
    informer = Informer(kube, kinds.NODES)
    await informer.relist()
    event = {"type": "ERROR", "object": {"code": 429, "message": "busy", "details": {"retryAfterSeconds": 1}}}
    server.replies = [web.Response(text=json.dumps(event) + "\n") if inside_the_stream else throttled()]

    following = asyncio.create_task(informer.follow())
    await eventually(lambda: informer.interrupted_seconds)
    await eventually(lambda: informer.current)
    following.cancel()

    _, refused, accepted = server.requests
    assert accepted.at - refused.at > 0.99


async def drain(kube):
    events, timing = mock.Mock(), Timing()
    failures = Failures(events, None, timing)
    drainer = Drainer(kube, None, events, Surge(kube, None, events, failures), failures, mock.AsyncMock(), timing)
    node = Node.model_validate({"metadata": {"name": "node"}})
    return await drainer.drain(Drain(node, DrainKind.FORCED, "a test", just_closed=True))


async def test_a_throttled_drain_blames_no_budget_deletes_nothing_and_goes_on_after_the_wait(server, kube):
    server.items = [running_pod("first"), running_pod("second")]
    server.replies = [web.json_response({"metadata": {"resourceVersion": "1"}, "items": server.items}), throttled()]

    result = await drain(kube)

    assert result.evicted == ()
    assert "Kubernetes is overloaded" in str(result.wait)
    assert "budget" not in str(result.wait).lower()

    async def evicted():
        return (await drain(kube)).evicted

    await eventually(evicted)
    refused, accepted, *_ = writes = [each for each in server.requests if each.method != "GET"]
    assert all(each.path.endswith("/eviction") for each in writes)
    assert accepted.at - refused.at > 0.99


async def test_a_budgets_refusal_is_named_at_once_and_holds_up_no_other_pod(server, kube):
    server.replies = [by_budget("10")]

    with pytest.raises(KubeError, match=BUDGET):
        await kube.evict(Pod.model_validate(running_pod("guarded")))
    assert await kube.evict(Pod.model_validate(running_pod("free")))


async def test_a_starting_worker_waits_out_a_403_but_not_a_lasting_one(server, kube, monkeypatch):
    monkeypatch.setattr(connections, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(connections, "_FORBIDDEN_SECONDS", 0.5)

    async def start():
        load = Informer(kube, kinds.NODES).relist
        await connections.retry_until_deadline(lambda: connections.load_from_kube(load), timedelta(hours=1))

    server.replies = [refusal(503, "starting"), refusal(403, "cannot list nodes")]
    await start()
    assert len(server.requests) == 3

    server.replies = [refusal(403, "cannot list nodes") for _ in range(100)]
    with pytest.raises(UserError, match="Kubernetes refused: cannot list nodes; grant that permission") as ended:
        await start()
    assert ended.value.exit_code == 2


async def test_kinds_that_are_not_served_are_noted_and_logged_once_until_they_are(server, kube):
    cache = ClusterCache(kube, "kube-system", frozenset([gates.DRA, gates.PREDICTION]))
    absent = [
        each
        for each in cache.informers
        if each.kind in (kinds.DEVICE_CLASSES, kinds.RESOURCE_SLICES, kinds.AUTOSCALERS)
    ]

    with structlog.testing.capture_logs() as logs:
        for informer in absent * 2:
            server.replies = [web.Response(status=404, text="404 page not found")]
            await informer.relist()

    dra, predictions = cache.notes
    assert "resource.k8s.io/v1, which came with Kubernetes 1.34" in dra
    assert "VerticalPodAutoscaler" in predictions
    assert sorted(entry["effect"] for entry in logs) == sorted([dra, dra, predictions])
    await cache.load()
    assert cache.notes == []
