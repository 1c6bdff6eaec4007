"""A pause reaches this cluster's worker, or fails: it goes to no other namespace and no other Temporal."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from temporalio.service import RPCError, RPCStatusCode

from activities.clients.kube import kinds
from activities.clients.kube.client import Listing
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import Installation
from domain.apis.core import ConfigMap, Lease
from domain.apis.pause import Pause
from tests.support.objects import claim, opened
from worker.cli import temporal_access
from worker.cli.pause.delivery import NoWorkerError, Request, deliver
from worker.cli.session import Session, _with_workers_namespace
from worker.settings import ConnectionSettings

SERVING = opened(claim("a"))[0]


def kube(stored=None, claims=()):
    client = AsyncMock()
    client.get.side_effect = lambda _kind, key: (stored or {}).get(key)
    client.list.side_effect = lambda kind, **_: Listing(list(claims) if kind is kinds.NODE_CLAIMS else [], "1")
    return client


async def test_only_a_refusal_lets_the_search_for_the_workers_namespace_fail_quietly(monkeypatch):
    monkeypatch.delenv("SYSTEM_NAMESPACE", raising=False)
    client, settings = kube(), ConnectionSettings()

    client.list.side_effect = KubeError(403, "forbidden")
    assert await _with_workers_namespace(settings, client) == settings
    client.list.side_effect = KubeError(500, "etcd timeout")
    with pytest.raises(KubeError, match="etcd"):
        await _with_workers_namespace(settings, client)


@pytest.mark.parametrize(("name", "model"), [("tenon-worker", ConfigMap), ("tenon-leader", Lease)])
async def test_a_pause_is_written_only_where_a_worker_shows(name, model):
    client = kube({f"ops/{name}": model.model_validate({"metadata": {"name": name, "namespace": "ops"}})})

    async def pause_in(namespace):
        session = Session(ConnectionSettings().model_copy(update={"system_namespace": namespace}), client, None)
        session.temporal_problem = "no Temporal"
        await deliver(session, Pause(), Request("", "", 1), resume=False)

    with pytest.raises(NoWorkerError, match="namespace default shows no sign of a worker"):
        await pause_in("default")
    client.create.assert_not_called()
    await pause_in("ops")
    assert client.create.call_args.args[1]["metadata"] == {"name": "tenon-state", "namespace": "ops"}


@pytest.mark.parametrize(
    ("known", "claims", "workflows", "signals"),
    [
        pytest.param({"installation": Installation("ours")}, [], ["scheduling"], True, id="confirmed"),
        pytest.param({"installation": Installation("ours")}, [], [], False, id="Temporal fails"),
        pytest.param({"installation_problem": "500"}, [], ["scheduling"], False, id="Kubernetes fails"),
        pytest.param({}, [SERVING], ["scheduling", "nodeclaim/a"], True, id="0.1.0, with its claim"),
        pytest.param({}, [SERVING], ["scheduling"], False, id="0.1.0, without its claim"),
        pytest.param({}, [], ["scheduling"], True, id="0.1.0, with nothing to compare"),
    ],
)
async def test_a_temporal_that_is_in_doubt_is_read_but_not_signalled(known, claims, workflows, signals, monkeypatch):
    def handle(workflow_id):
        error = None if workflow_id in workflows else RPCError("failed", RPCStatusCode.UNAVAILABLE, b"")
        described = SimpleNamespace(memo_value=AsyncMock(return_value="ours"))
        return SimpleNamespace(describe=AsyncMock(return_value=described, side_effect=error))

    monkeypatch.setattr(temporal_access, "has_address", lambda: True)
    monkeypatch.setattr(temporal_access, "connect", AsyncMock(return_value=Mock(get_workflow_handle=handle)))
    for to_signal in (True, False):
        session = Session(ConnectionSettings(), kube(claims=claims), None, **known)
        await session.try_temporal(to_signal=to_signal)

        assert (session.temporal is not None) == (signals or not to_signal)
