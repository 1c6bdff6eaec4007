"""The Kubernetes client and its watches, against a real API server."""

import asyncio
from contextlib import AsyncExitStack

import aiohttp
import pytest
import structlog.testing

from activities.clients.kube import client, kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from domain.apis.patches import annotations_patch
from tests.campaign.kube_proxy import KubeProxy
from tests.support import manifests
from tests.support.waiting import eventually


@pytest.fixture
async def kube(sandbox):
    kube = await KubeClient.connect(sandbox.env["KUBECONFIG"])
    yield kube
    await kube.close()


@pytest.fixture
async def follow():
    tasks = []
    yield lambda watched: tasks.append(asyncio.create_task(watched.follow()))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_a_watch_that_the_server_closes_resumes_without_listing_again(sandbox, kube, follow, monkeypatch):
    monkeypatch.setattr("activities.clients.kube.client._WATCH_SECONDS", 1)
    watched, changes, connections = Informer(kube, kinds.NODE_CLASSES), [], []
    watched.on_change(lambda old, new: changes.append((old and old.name, new and new.name)))
    watch = kube.watch
    monkeypatch.setattr(kube, "watch", lambda *given, **named: connections.append(given) or watch(*given, **named))
    await sandbox.kube.create(manifests.node_class("first"))
    follow(watched)

    await eventually(lambda: len(connections) >= 3)
    await sandbox.kube.create(manifests.node_class("second"))
    await eventually(lambda: "second" in watched.objects)
    assert changes == [(None, "first"), (None, "second")]


async def test_a_watch_whose_version_has_expired_lists_again_and_reports_what_it_missed(sandbox, kube, follow):
    for name in ("deleted", "recreated"):
        await sandbox.kube.create(manifests.node_class(name))
    watched, changes = Informer(kube, kinds.NODE_CLASSES), []
    await watched.relist()
    watched.on_change(lambda old, new: changes.append((old and old.name, new and new.name)))
    for name in ("deleted", "recreated"):
        await sandbox.kube.delete("LinodeNodeClass", name)
    await sandbox.kube.create(manifests.node_class("recreated"))
    await sandbox.control_plane.stop_api_server()
    await sandbox.control_plane.start_api_server()

    with structlog.testing.capture_logs() as logs:
        follow(watched)
        await eventually(lambda: len(changes) == 3 and watched.current)
    assert any("too old resource version" in entry["error"] for entry in logs)
    assert changes == [("deleted", None), ("recreated", None), (None, "recreated")]


async def test_a_watch_that_dies_without_closing_is_replaced_within_a_minute(sandbox, follow, monkeypatch, tmp_path):
    assert client._WATCH_TIMEOUT.total < 60
    monkeypatch.setattr(client, "_WATCH_TIMEOUT", aiohttp.ClientTimeout(total=2))
    async with KubeProxy(sandbox, tmp_path) as proxy, AsyncExitStack() as stack:
        kube = await KubeClient.connect(str(proxy.kubeconfig))
        stack.push_async_callback(kube.close)
        watched = Informer(kube, kinds.NODE_CLASSES)
        follow(watched)
        await eventually(lambda: proxy.silence(kinds.NODE_CLASSES.plural))

        await sandbox.kube.create(manifests.node_class("unseen"))

        await eventually(lambda: "unseen" in watched.objects)


async def test_edge_37_an_eviction_never_hits_a_new_pod_of_the_same_name(sandbox, kube):
    await sandbox.kube.create(manifests.pod("job"))
    old = await kube.get(kinds.PODS, "default/job")
    await sandbox.kube.delete("Pod", "job", "default")
    new = await sandbox.kube.create(manifests.pod("job"))

    assert not await kube.evict(old)
    assert (await kube.get(kinds.PODS, "default/job")).metadata.uid == new["metadata"]["uid"]


async def test_a_write_on_a_stale_read_is_refused_and_a_kind_that_is_not_served_is_not_gone(sandbox, kube):
    await sandbox.kube.create(manifests.node_class())
    seen = await kube.get(kinds.NODE_CLASSES, "default")

    assert await kube.patch(kinds.NODE_CLASSES, seen, annotations_patch(seen, {"writer": "first"}))
    assert await kube.patch(kinds.NODE_CLASSES, seen, annotations_patch(seen, {"writer": "second"})) is None
    assert await kube.get(kinds.NODE_CLASSES, "missing") is None
    with pytest.raises(KubeError):
        await kube.get(kinds.Kind("karpenter.sh/v9", "NodeClaim", "nodeclaims", kinds.NODE_CLAIMS.model), "missing")
